#include "authz/token/access_token.h"

#include "authz/client/client_proof.h"
#include "core/crypto/random.h"
#include "core/json/write.h"
#include "core/policy/scope.h"

const struct service *access_token_service(const struct policy *policy, const char *name,
                                           const char *binding)
{
    const struct service *service = policy_service_named(policy, name);
    return service && text_equal(service->binding, binding) ? service : NULL;
}

/* RFC 8707 §2.2. Some clients send our origin, which picks no service and leaves the grant's. */
static struct oauth_error check_resource(const struct client_request *request,
                                         const struct service *service)
{
    struct strings resources = form_values(request->arena, &request->form, "resource");
    for (size_t i = 0; i < resources.count; i++) {
        const struct service *named =
            policy_service_for_resource(request->policy, resources.items[i]);
        if (named ? named != service : !policy_is_own_origin(request->policy, resources.items[i]))
            return invalid_target(arena_format(
                request->arena, "this grant is for the resource %s alone", service->url));
    }
    return OAUTH_OK;
}

static bool names_a_scope(const struct policy *policy, const char *names)
{
    for (size_t i = 0; i < policy->service_count; i++) {
        if (scope_parse(&policy->services[i], names))
            return true;
    }
    return false;
}

/*
 * RFC 6749 §3.3 and §6. A request never widens a grant. Asking for too much yields the part that
 * was granted, and the reply says so; unknown scope names are ignored. A client cannot know to ask
 * for the scopes that its user added after a refused call, so they come with any request.
 */
static scope_set scopes_wanted(const struct policy *policy, const struct service *service,
                               const struct grant *grant, const char *asked)
{
    scope_set granted = scope_with_implied(service, scope_parse(service, grant->scope));
    if (!names_a_scope(policy, asked))
        return granted;
    scope_set named = scope_parse(service, asked) & granted;
    return named ? scope_with_implied(service, named | scope_parse(service, grant->added_scope))
                 : 0;
}

/*
 * RFC 9449 §5. The gate enforces requireDpop for the services that it guards. A server hosted
 * elsewhere may check only the signature, so no bearer token is issued for it.
 */
static struct oauth_error bind_to_key(const struct client_request *request,
                                      const struct service *service, struct new_tokens *record)
{
    const struct dpop_proof *proof = request->proof;
    if (!proof && request->client.always_uses_dpop)
        return client_proof_refuse(request->arena,
                                   "it is missing, and the client has dpop_bound_access_tokens");
    if (!proof && service->require_dpop && service->backend.kind == BACKEND_ELSEWHERE)
        return client_proof_refuse(request->arena, "it is missing, and the resource requires one");
    if (!proof)
        return OAUTH_OK;
    record->dpop_jkt = proof->jkt;
    record->may_change_key = !request->client.is_public;
    record->proof = (struct single_use){
        .id = proof->id,
        .expires_at = proof->expires_at,
        .holder = principal_subject(request->arena, &record->grant.principal),
        .limit = request->policy->limits.proofs_per_user,
    };
    return OAUTH_OK;
}

/* RFC 9068 §2.2, RFC 9449 §6.1. */
static struct oauth_error sign(const struct client_request *request, const struct service *service,
                               struct minted *minted)
{
    struct arena *arena = request->arena;
    struct new_tokens *record = &minted->record;
    const struct principal *principal = &record->grant.principal;
    /* The writer leaves an absent claim out. */
    if (!request->policy->issuer || !service->url || !principal->client_id)
        return temporarily_unavailable("the token would lack its issuer, audience or client");
    struct buffer claims = {0};
    write_object(&claims, NULL);
    write_text(&claims, "iss", request->policy->issuer);
    write_text(&claims, "sub", principal_subject(arena, principal));
    write_text(&claims, "aud", service->url);
    write_text(&claims, "client_id", principal->client_id);
    write_text(&claims, "scope", record->scope);
    write_integer(&claims, "iat", record->issued_at);
    write_integer(&claims, "exp", record->access_expires_at);
    write_text(&claims, "jti", random_id(arena, ""));
    if (record->dpop_jkt) {
        write_object(&claims, "cnf");
        write_text(&claims, "jkt", record->dpop_jkt);
        write_object_end(&claims);
    }
    write_object_end(&claims);
    struct signed_token token =
        keyring_sign(request->authz->keyring, arena, "at+jwt", buffer_slice(&claims));
    buffer_free(&claims);
    if (!token.text)
        return temporarily_unavailable("the token could not be signed");
    minted->access_token = token.text;
    record->access_hash = digest_of(slice_of(token.text));
    record->key_id = token.key_id;
    return OAUTH_OK;
}

struct oauth_error access_token_mint(const struct client_request *request,
                                     const struct grant *grant, const char *scope,
                                     struct minted *minted)
{
    const struct policy *policy = request->policy;
    const struct service *service = access_token_service(policy, grant->service, grant->binding);
    if (!service)
        return invalid_grant("the service that was granted is no longer served here");
    struct oauth_error error = check_resource(request, service);
    if (error.code)
        return error;
    scope_set held = service_scopes_held(service, &grant->principal, grant->scope);
    if (!held)
        return invalid_grant("the policy no longer allows what was granted");
    scope_set scopes = held & scopes_wanted(policy, service, grant, scope);
    if (!scopes)
        return invalid_scope(
            arena_format(request->arena, "the grant reaches no further than %s", grant->scope));

    *minted = (struct minted){0};
    minted->record = (struct new_tokens){
        .grant = *grant,
        .scope = scope_names(request->arena, service, scopes),
        .issued_at = request->now,
        .access_expires_at = request->now + policy->tokens.access_seconds,
        .refresh_expires_at = request->now + policy->tokens.refresh_idle_seconds,
        .grace_seconds = policy->tokens.refresh_grace_seconds,
        .limits = &policy->limits,
    };
    error = bind_to_key(request, service, &minted->record);
    return error.code ? error : sign(request, service, minted);
}
