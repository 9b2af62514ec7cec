/* RFC 7523 §2.1, for a workload's token or an ID-JAG. Neither yields a refresh token. */
#include "authz/client/client_metadata.h"
#include "authz/requested_service.h"
#include "authz/sso/id_jag.h"
#include "authz/token/token.h"
#include "core/base/json.h"
#include "core/policy/scope.h"

/* RFC 7800: an assertion that names a key is good only with proof of that key. */
static struct oauth_error check_confirmation(const struct client_request *request,
                                             const struct foreign_jwt *jwt)
{
    const json_t *confirmation = json_object_get(jwt->claims, "cnf");
    if (!confirmation ||
        (request->proof && text_equal(json_member_text(confirmation, "jkt"), request->proof->jkt)))
        return OAUTH_OK;
    return assertion_refused(request, "its cnf needs a DPoP proof by the key that it names");
}

static struct oauth_error spend_workload_token(const struct client_request *request)
{
    if (request->client.workload.may_reuse)
        return OAUTH_OK;
    return assertion_spend(request, request->workload_token,
                           "get a new one, or have the client added with --workload-reuse");
}

/* A claim that is one string or a list of them. */
static struct strings claim_values(struct arena *arena, const struct foreign_jwt *jwt,
                                   const char *name)
{
    const char *text = foreign_jwt_text(jwt, name);
    return text ? strings_split(arena, text) : client_metadata_list(arena, jwt->claims, name);
}

/* A token is for one service, so the request picks one where the provider allowed several. */
static struct oauth_error choose_service(const struct client_request *request,
                                         const struct foreign_jwt *jwt, const char *scope,
                                         const struct service **service)
{
    struct arena *arena = request->arena;
    const struct policy *policy = request->policy;
    struct strings allowed = claim_values(arena, jwt, "resource");
    struct strings asked = form_values(arena, &request->form, "resource");
    bool picks = asked.count > 0 && !policy_is_own_origin(policy, asked.items[0]);
    struct oauth_error error =
        requested_service(arena, policy, picks ? asked : allowed, scope, service);
    if (error.code || !*service)
        return error;
    bool is_allowed = !json_object_get(jwt->claims, "resource");
    for (size_t i = 0; i < allowed.count; i++)
        is_allowed |= service_is_resource(*service, allowed.items[i]) ||
                      policy_is_own_origin(policy, allowed.items[i]);
    return is_allowed ? OAUTH_OK : invalid_target("the ID-JAG is for another resource");
}

/* With no scope claim, the provider has allowed no more than what any client starts with. */
static struct oauth_error read_access(const struct client_request *request,
                                      const struct foreign_jwt *jwt, const struct service **service,
                                      scope_set *scopes)
{
    const char *scope =
        strings_join(request->arena, claim_values(request->arena, jwt, "scope"), " ");
    struct oauth_error error = choose_service(request, jwt, scope, service);
    if (error.code)
        return error;
    if (!*service)
        return invalid_target("neither the ID-JAG nor the request names a resource");
    *scopes = json_object_get(jwt->claims, "scope") ? scope_parse(*service, scope)
                                                    : (*service)->initial_scopes;
    return *scopes ? OAUTH_OK
                   : invalid_scope(arena_format(request->arena, "the ID-JAG has no scope of %s",
                                                (*service)->name));
}

static struct oauth_error issue_for(const struct client_request *request, const struct user *user,
                                    const struct service *service, scope_set scopes)
{
    struct grant grant = {
        .principal = user_principal(user, request->client.id),
        .service = service->name,
        .binding = service->binding,
    };
    scopes =
        scope_with_implied(service, scopes) & service_scopes_allowed(service, &grant.principal);
    if (!scopes)
        return invalid_grant(arena_format(request->arena, "the account %s may not use %s",
                                          user->name, service->name));
    grant.scope = scope_names(request->arena, service, scopes);
    struct minted minted;
    struct oauth_error error =
        access_token_mint(request, &grant, form_value(&request->form, "scope"), &minted);
    if (error.code)
        return error;
    minted.resource = service->url;
    minted.record.basis = "for an ID-JAG";
    return token_issue(request, FROM_ID_JAG, &minted, "the account or the client");
}

static struct oauth_error grant_id_jag(const struct client_request *request)
{
    struct foreign_jwt jwt;
    const struct service *service = NULL;
    scope_set scopes = 0;
    struct user user;
    struct oauth_error error = assertion_read(request, &jwt);
    if (!error.code)
        error = id_jag_verify(request, &jwt);
    if (!error.code)
        error = check_confirmation(request, &jwt);
    if (!error.code)
        error = read_access(request, &jwt, &service, &scopes);
    if (!error.code)
        error = id_jag_admit(request, &jwt, &user);
    return error.code ? error : issue_for(request, &user, service, scopes);
}

struct oauth_error grant_jwt_bearer(const struct client_request *request)
{
    if (!request->workload_token)
        return grant_id_jag(request);
    struct oauth_error error = check_confirmation(request, request->workload_token);
    return error.code ? error : token_issue_to_machine(request, spend_workload_token);
}
