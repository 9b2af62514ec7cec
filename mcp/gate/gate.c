#include "mcp/gate/gate.h"

#include "core/policy/scope.h"
#include "mcp/gate/metadata.h"
#include "mcp/gate/origin.h"
#include "mcp/rows/queries.h"
#include "web/dpop.h"

/* How stale a grant's last-used time may be. */
#define TOUCH_SECONDS 60

/* RFC 9449 §7.1. */
static const char *algs_parameter(struct arena *arena)
{
    const char *names = jws_algorithm_at(0)->name;
    for (size_t i = 1; jws_algorithm_at(i); i++)
        names = arena_format(arena, "%s %s", names, jws_algorithm_at(i)->name);
    return arena_format(arena, "algs=\"%s\"", names);
}

/*
 * RFC 6750 §3. `error` is NULL when no token came. Free text goes last, because some clients find
 * `scope` by searching the header. For the same reason the challenge has one scheme: the client's
 * own, if the service takes it. The metadata tells the others of DPoP.
 */
static void challenge(const struct http_request *request, struct http_response *response,
                      const struct service *service, scope_set scopes, const char *error,
                      const char *description)
{
    struct arena *arena = request->arena;
    const char *parameters =
        arena_format(arena, "resource_metadata=\"%s" METADATA_PATH "%s\", scope=\"%s\"",
                     request->base_url, service->path, scope_names(arena, service, scopes));
    bool is_dpop = service->require_dpop || http_credentials(request, "DPoP");
    if (is_dpop)
        parameters = arena_format(arena, "%s, %s", parameters, algs_parameter(arena));
    if (error)
        parameters = arena_format(arena, "error=\"%s\", %s, error_description=\"%s\"", error,
                                  parameters, http_description(arena, description));
    http_add_header(response, "WWW-Authenticate",
                    arena_format(arena, "%s %s", is_dpop ? "DPoP" : "Bearer", parameters));
}

static void ask_for_token(const struct http_request *request, struct http_response *response,
                          const struct service *service)
{
    challenge(request, response, service, service->initial_scopes, NULL, NULL);
    http_send_error(
        response, 401, "unauthorized",
        arena_format(request->arena,
                     "this service needs an access token, sent as Authorization: %s TOKEN",
                     service->require_dpop ? "DPoP" : "Bearer"));
}

void gate_refuse(const struct http_request *request, struct http_response *response,
                 const struct service *service, enum verdict verdict)
{
    const char *reason = verdict_reason(verdict);
    /* A 401 would make the client throw away a token that may be good. */
    if (verdict == VERDICT_UNAVAILABLE) {
        http_send_unavailable(response, reason);
        return;
    }
    challenge(request, response, service, service->initial_scopes, "invalid_token", reason);
    http_send_error(response, 401, "invalid_token", reason);
}

/* Some clients replace their scopes with the challenge's, so it repeats those that are held. */
void gate_ask_for_scopes(const struct http_request *request, struct http_response *response,
                         const struct auth_context *auth, scope_set needed)
{
    const char *reason =
        arena_format(request->arena, "the access token lacks %s",
                     scope_names(request->arena, auth->service, needed & ~auth->held));
    /* A client that cannot step up may still show its user this text. */
    if (auth->principal.user_id && auth->principal.client_id)
        reason = arena_format(request->arena, "%s; the user can allow it at %s/account", reason,
                              request->policy->issuer);
    challenge(request, response, auth->service, auth->held | needed, "insufficient_scope", reason);
    http_send_error(response, 403, "insufficient_scope", reason);
}

enum origin_check {
    ORIGIN_UNAVAILABLE,
    ORIGIN_REFUSED,
    ORIGIN_ACCEPTED,
};

/*
 * A page on another site is the client's own if the client redirects there. Before it has a token
 * nothing says which client it is. On https, where a rebound name cannot present our certificate,
 * it is let through to the 401 that starts its login; this departs from MCP.
 */
static enum origin_check check_origin(struct reading *reading, const struct http_request *request,
                                      const struct auth_context *auth, enum verdict verdict)
{
    const char *origin = http_header(request, "Origin");
    if (!origin || origin_is_trusted(request->arena, request->policy, origin))
        return ORIGIN_ACCEPTED;
    if (verdict == VERDICT_UNKNOWN) {
        bool may_log_in = request->policy->https && origin_is_well_formed(request->arena, origin);
        return may_log_in ? ORIGIN_ACCEPTED : ORIGIN_REFUSED;
    }
    enum store_result found = origin_find_in_client(reading, request->arena, request->policy,
                                                    auth->principal.client_id, origin);
    if (verdict == VERDICT_UNAVAILABLE || store_is_unavailable(found))
        return ORIGIN_UNAVAILABLE;
    return found == STORE_OK ? ORIGIN_ACCEPTED : ORIGIN_REFUSED;
}

static void refuse_origin(const struct http_request *request, struct http_response *response)
{
    http_send_error(response, 403, "forbidden_origin",
                    arena_format(request->arena,
                                 "pages from %.200s may not call this service; see allowedOrigins",
                                 http_header(request, "Origin")));
}

/* Anyone can send an unknown token, and must not be able to push history out of the audit log. */
static void audit_refusal(const struct mcp_environment *environment,
                          const struct auth_context *auth, enum verdict verdict, const char *reason)
{
    if (verdict != VERDICT_UNKNOWN && verdict != VERDICT_UNAVAILABLE)
        auth_context_audit_refusal(environment, auth, "access.refused", reason);
}

static void refuse_holder(const struct mcp_environment *environment,
                          const struct http_request *request, struct http_response *response,
                          const struct auth_context *auth, struct http_problem problem)
{
    if (!dpop_asks_for_nonce(problem.code))
        auth_context_audit_refusal(environment, auth, "access.refused", problem.description);
    challenge(request, response, auth->service, auth->service->initial_scopes, problem.code,
              problem.description);
    if (!auth->service->require_dpop && !http_credentials(request, "DPoP"))
        http_add_header(response, "WWW-Authenticate",
                        arena_format(request->arena, "DPoP %s", algs_parameter(request->arena)));
    http_send_error(response, 401, problem.code, problem.description);
}

static void note_use(const struct mcp_environment *environment, const struct auth_context *auth)
{
    if (clock_seconds(environment->clock) - auth->last_used_at < TOUCH_SECONDS)
        return;
    store_touch_grant_later(environment->store, auth->grant_id);
    row_cache_forget_access(environment->row_cache, &auth->token);
}

/* RFC 9449 §7.1 and §7.2. The token's own record decides whether it needs a proof. */
static bool admit_holder(const struct mcp_environment *environment,
                         const struct http_request *request, struct http_response *response,
                         const struct auth_context *auth, struct proof_check **proof)
{
    bool is_sent_as_bearer = http_credentials(request, "Bearer");
    struct http_problem problem = {.code = "invalid_token"};
    if (!auth->dpop_jkt && is_sent_as_bearer) {
        note_use(environment, auth);
        return true;
    }
    if (!auth->dpop_jkt)
        problem.description = "the access token is bound to no key; send it as Bearer";
    else if (is_sent_as_bearer)
        problem.description = "the access token is bound to a key; send it as DPoP, with a proof";
    else if ((*proof = proof_check_start(environment, request, response, auth, &problem)))
        return true;
    refuse_holder(environment, request, response, auth, problem);
    return false;
}

bool gate_confirm(const struct mcp_environment *environment, const struct http_request *request,
                  struct http_response *response, const struct auth_context *auth,
                  const struct proof_check *proof)
{
    struct http_problem problem;
    unsigned status = proof_check_status(proof, &problem);
    if (status == 200) {
        note_use(environment, auth);
    } else if (status == 401) {
        refuse_holder(environment, request, response, auth, problem);
    } else {
        http_send_unavailable(response, problem.description);
        response->status = status;
    }
    return status == 200;
}

bool gate_admit(struct reading *reading, const struct http_request *request,
                struct http_response *response, const struct service *service,
                struct auth_context *auth, struct proof_check **proof)
{
    const struct mcp_environment *environment = reading->environment;
    /* RFC 6750 §2.1 alone: a token in the query or the body is no token. */
    const char *token = dpop_access_token(request);
    *proof = NULL;
    *auth = (struct auth_context){.policy = request->policy, .service = service, .has_token = true};
    enum verdict verdict = VERDICT_UNKNOWN;
    if (token && reading_awaits_epoch(reading))
        return false;
    if (token) {
        auth->token = digest_of(slice_of(token));
        verdict = auth_context_check(reading, request->arena, auth);
        reading->subject = principal_account(&auth->principal);
    }

    enum origin_check origin = check_origin(reading, request, auth, verdict);
    if (reading_is_waiting(reading))
        return false;
    if (origin == ORIGIN_ACCEPTED && verdict == VERDICT_VALID)
        return admit_holder(environment, request, response, auth, proof);

    if (origin == ORIGIN_UNAVAILABLE) {
        gate_refuse(request, response, service, VERDICT_UNAVAILABLE);
    } else if (origin == ORIGIN_REFUSED) {
        audit_refusal(environment, auth, verdict, "the request came from a foreign origin");
        refuse_origin(request, response);
    } else if (token) {
        audit_refusal(environment, auth, verdict, verdict_reason(verdict));
        gate_refuse(request, response, service, verdict);
    } else {
        ask_for_token(request, response, service);
    }
    return false;
}
