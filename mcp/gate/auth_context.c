#include "mcp/gate/auth_context.h"

#include "core/base/memory.h"
#include "core/policy/scope.h"
#include "mcp/rows/queries.h"
#include "store/audit/audit.h"

#include <inttypes.h>
#include <stdlib.h>

const char *verdict_reason(enum verdict verdict)
{
    static const char *const reasons[] = {
        [VERDICT_UNAVAILABLE] = "access cannot be checked, because the database does not answer",
        [VERDICT_UNKNOWN] = "the access token is unknown or access was revoked",
        [VERDICT_EXPIRED] = "the access token has expired",
        [VERDICT_WITHDRAWN] = "the access token has expired, and access was revoked or shortened",
        [VERDICT_FOREIGN] = "the access token was issued for another service",
        [VERDICT_CLOSED] = "this account is not allowed to use this service",
        [VERDICT_UNBOUND] = "this service takes only access tokens that are bound to a DPoP key",
    };
    return reasons[verdict];
}

static enum verdict verdict_of_failure(enum store_result result)
{
    return result == STORE_NOT_FOUND ? VERDICT_UNKNOWN : VERDICT_UNAVAILABLE;
}

/* The binding covers the service's URL, which is the token's audience (RFC 8707 §2). */
static bool is_for_service(const struct access *access, const struct service *service)
{
    return text_equal(access->service, service->name) &&
           text_equal(access->binding, service->binding);
}

static void take_holder(struct auth_context *auth, const struct access *access)
{
    auth->principal = access->principal;
    auth->grant_id = access->grant_id;
    auth->label = access->label;
    auth->expires_at = access->expires_at;
    auth->last_used_at = access->last_used_at;
    auth->withdrawals = access->withdrawals;
}

static bool meets_dpop(const struct auth_context *auth, const struct service *service)
{
    return !service->require_dpop || auth->dpop_jkt;
}

/* A bearer token for a bundle opens no member that would refuse one. */
static scope_set scopes_needing_dpop(const struct auth_context *auth)
{
    scope_set scopes = 0;
    for (size_t i = 0; i < auth->service->member_count; i++) {
        const struct bundle_member *member = &auth->service->members[i];
        if (!meets_dpop(auth, member->service))
            scopes |= scope_in_bundle(member, SCOPE_ALL);
    }
    return scopes;
}

static enum verdict check_policy(struct auth_context *auth, const struct access *access)
{
    if (!is_for_service(access, auth->service))
        return VERDICT_FOREIGN;
    if (!meets_dpop(auth, auth->service))
        return VERDICT_UNBOUND;
    const struct service *service = auth->service;
    scope_set granted = scope_with_implied(service, scope_parse(service, access->scope));
    scope_set allowed = service_scopes_allowed(service, &auth->principal);
    auth->allowed = allowed & ~scopes_needing_dpop(auth);
    auth->held = granted & auth->allowed;
    if (auth->held)
        return VERDICT_VALID;
    return granted & allowed ? VERDICT_UNBOUND : VERDICT_CLOSED;
}

static enum verdict check_token(struct reading *reading, struct arena *arena,
                                struct auth_context *auth)
{
    struct access access;
    enum store_result found = reading_find_access(reading, arena, &auth->token, &access);
    if (found != STORE_OK)
        return verdict_of_failure(found);
    take_holder(auth, &access);
    auth->dpop_jkt = access.dpop_jkt;
    if (access_has_expired(&access, clock_seconds(reading->environment->clock)))
        return VERDICT_EXPIRED;
    return check_policy(auth, &access);
}

enum verdict auth_context_check_grant(struct reading *reading, struct arena *arena,
                                      const struct auth_context *earlier, struct auth_context *auth)
{
    struct access access;
    enum store_result found = reading_find_grant_access(reading, arena, earlier->grant_id, &access);
    if (found != STORE_OK)
        return verdict_of_failure(found);
    take_holder(auth, &access);
    auth->dpop_jkt = earlier->dpop_jkt;
    if (access.withdrawals != earlier->withdrawals)
        return VERDICT_WITHDRAWN;
    enum verdict verdict = check_policy(auth, &access);
    auth->held &= scope_parse(auth->service, scope_names(arena, earlier->service, earlier->held));
    return verdict == VERDICT_VALID && !auth->held ? VERDICT_CLOSED : verdict;
}

static enum verdict check_user(struct reading *reading, struct arena *arena,
                               struct auth_context *auth)
{
    struct user user;
    enum store_result found =
        reading_find_user_by_id(reading, arena, auth->principal.user_id, &user);
    if (found != STORE_OK)
        return verdict_of_failure(found);
    auth->principal = user_principal(&user, NULL);
    auth->expires_at = INT64_MAX;
    auth->allowed = service_scopes_allowed(auth->service, &auth->principal);
    auth->held = auth->allowed;
    return auth->held && !user.disabled ? VERDICT_VALID : VERDICT_CLOSED;
}

enum verdict auth_context_check(struct reading *reading, struct arena *arena,
                                struct auth_context *auth)
{
    return auth->has_token ? check_token(reading, arena, auth) : check_user(reading, arena, auth);
}

enum verdict auth_context_check_again(struct reading *reading, struct arena *arena,
                                      const struct policy *policy,
                                      const struct auth_context *earlier, struct auth_context *auth)
{
    *auth = (struct auth_context){
        .policy = policy,
        .service = policy_service_named(policy, earlier->service->name),
        .principal.user_id = earlier->principal.user_id,
        .has_token = earlier->has_token,
        .token = earlier->token,
    };
    if (!auth->service || auth->service->backend.kind == BACKEND_ELSEWHERE)
        return VERDICT_FOREIGN;
    return auth_context_check(reading, arena, auth);
}

static void release_policy(void *policy)
{
    policy_release(policy);
}

struct auth_context auth_context_keep(struct arena *arena, const struct auth_context *auth)
{
    struct auth_context kept = *auth;
    kept.principal = principal_copy(arena, &auth->principal);
    kept.label = arena_string(arena, auth->label);
    kept.dpop_jkt = arena_string(arena, auth->dpop_jkt);
    arena_defer(arena, release_policy, (void *)policy_retain(auth->policy));
    return kept;
}

void auth_context_copy_scope(const struct auth_context *auth, char **names)
{
    struct arena arena = {0};
    free(*names);
    *names = memory_string(scope_names(&arena, auth->service, auth->held));
    arena_free(&arena);
}

bool auth_context_is_personal_token(const struct auth_context *auth)
{
    return auth->has_token && !auth->principal.client_id;
}

void auth_context_audit(const struct mcp_environment *environment, const struct auth_context *auth,
                        const char *event, const char *detail)
{
    store_audit_later(environment->store, &(struct audit_event){
                                              .event = event,
                                              .user = auth->principal.user_name,
                                              .client_id = auth->principal.client_id,
                                              .service = auth->service->name,
                                              .detail = detail,
                                          });
}

void auth_context_audit_refusal(const struct mcp_environment *environment,
                                const struct auth_context *auth, const char *event,
                                const char *reason)
{
    struct arena arena = {0};
    if (auth_context_is_personal_token(auth))
        reason =
            arena_format(&arena, "%.200s (grant %" PRId64 ", personal token%s%s)", reason,
                         auth->grant_id, auth->label ? " " : "", auth->label ? auth->label : "");
    auth_context_audit(environment, auth, event, reason);
    arena_free(&arena);
}
