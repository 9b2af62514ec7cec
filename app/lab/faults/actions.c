/* The actions of those faults that take more than a patch to the reply. */
#include "app/lab/faults/actions.h"

#include "app/lab/filter/issuers.h"
#include "core/base/json.h"
#include "core/policy/scope.h"
#include "mcp/gate/gate.h"
#include "store/oauth/mass_expiry.h"
#include "web/cors.h"
#include "web/page.h"

#include <stdlib.h>

bool fault_refuse(struct lab_exchange *exchange)
{
    lab_exchange_refuse(exchange, exchange->fault->status, exchange->fault->error,
                        FAULT_ERROR_TEXT);
    return true;
}

/* As a captive portal or a firewall would. */
bool fault_serve_html(struct lab_exchange *exchange)
{
    cors_allow(exchange->response);
    page_send_error(exchange->request, exchange->response, 200, "blocked", FAULT_ERROR_TEXT);
    return true;
}

bool fault_serve_at_one_place(struct lab_exchange *exchange)
{
    if (exchange->entry->place != exchange->fault->place)
        lab_exchange_refuse(exchange, 404, "not_found", "nothing is served here");
    else if (exchange->fault->step == STEP_SERVER_METADATA)
        exchange->request->path = OAUTH_METADATA_PATH;
    else
        exchange->request->path =
            arena_format(exchange->arena, RESOURCE_METADATA_PATH "%s", exchange->service->path);
    return true;
}

bool fault_require_resource(struct lab_exchange *exchange)
{
    const struct entry *entry = exchange->entry;
    if ((entry->step != STEP_AUTHORIZE && entry->step != STEP_TOKEN) || entry->names_service)
        return false;
    lab_exchange_refuse(
        exchange, 400, "invalid_target",
        arena_format(exchange->arena, "resource must be %s", exchange->service->url));
    return true;
}

/* RFC 7591 §3.2.1 lets a server replace what a client asked for. */
bool fault_register_method(struct lab_exchange *exchange)
{
    lab_exchange_set_parameter(exchange, "token_endpoint_auth_method",
                               exchange->lab->state.scenario->method);
    return true;
}

bool fault_require_method(struct lab_exchange *exchange)
{
    const char *method = exchange->lab->state.scenario->method;
    if (text_equal(exchange->entry->authentication, method))
        return false;
    lab_exchange_refuse(exchange, 401, "invalid_client",
                        arena_format(exchange->arena, "the only method here is %s", method));
    return true;
}

bool fault_revoke_grants(struct lab_exchange *exchange)
{
    return store_revoke_grants(lab_store(exchange->lab)) == STORE_OK;
}

/* The first client to refresh is refused from then on. A newly registered one is not. */
bool fault_reject_client(struct lab_exchange *exchange)
{
    struct scenario_state *state = &exchange->lab->state;
    const struct entry *entry = exchange->entry;
    if (!state->rejected_client && text_equal(entry_sent(entry, "grant_type"), "refresh_token"))
        state->rejected_client = memory_string(entry->client_id);
    return text_equal(state->rejected_client, entry->client_id) && fault_refuse(exchange);
}

static void replace_string(char **place, const char *text)
{
    free(*place);
    *place = memory_string(text);
}

/* The server always rotates, so the lab follows the rotation on the client's behalf. */
bool fault_swap_refresh_token(struct lab_exchange *exchange)
{
    const struct scenario_state *state = &exchange->lab->state;
    if (text_equal(entry_sent(exchange->entry, "refresh_token"), state->kept_refresh_token))
        lab_exchange_set_parameter(exchange, "refresh_token", state->hidden_refresh_token);
    return false;
}

bool fault_hide_refresh_token(struct lab_exchange *exchange)
{
    struct scenario_state *state = &exchange->lab->state;
    replace_string(&state->kept_refresh_token, entry_sent(exchange->entry, "refresh_token"));
    replace_string(&state->hidden_refresh_token,
                   json_member_text(exchange->reply, "refresh_token"));
    return json_object_del(exchange->reply, "refresh_token") == 0;
}

bool fault_drop_connection(struct lab_exchange *exchange)
{
    exchange->entry->dropped = true;
    return true;
}

bool fault_refuse_token(struct lab_exchange *exchange)
{
    if (!exchange->entry->bearer)
        return false;
    cors_allow(exchange->response);
    gate_refuse(exchange->request, exchange->response, exchange->service, VERDICT_UNKNOWN);
    return true;
}

/* The challenge names `held` and the write scope. */
static bool ask_for_write(struct lab_exchange *exchange, scope_set held)
{
    cors_allow(exchange->response);
    gate_ask_for_scopes(exchange->request, exchange->response,
                        &(struct auth_context){.service = exchange->service, .held = held},
                        SCOPE_WRITE);
    return true;
}

/* Returns no scopes for a token that this scenario did not issue. The gate refuses that token. */
static scope_set scopes_of_token(const struct lab_exchange *exchange)
{
    return scope_parse(exchange->service, entry_got(exchange->entry->token_origin, "scope"));
}

bool fault_refuse_call(struct lab_exchange *exchange)
{
    return exchange->entry->is_call && scopes_of_token(exchange) &&
           ask_for_write(exchange, SCOPE_READ);
}

bool fault_call_needs_write(struct lab_exchange *exchange)
{
    return exchange->entry->is_call && scopes_of_token(exchange) == SCOPE_READ &&
           ask_for_write(exchange, 0);
}

bool fault_stream_needs_write(struct lab_exchange *exchange)
{
    return exchange->entry->method == HTTP_GET && scopes_of_token(exchange) == SCOPE_READ &&
           ask_for_write(exchange, SCOPE_READ);
}

/*
 * A client may rightly give up when a new login is refused, or when a request is refused twice.
 * So a grant is invalidated only after it has worked once, and while no refused request is waiting
 * to be retried.
 */
static bool is_between_calls(const struct lab_exchange *exchange)
{
    const struct scenario_state *state = &exchange->lab->state;
    return exchange->entry->is_call && exchange->entry->bearer && state->token_has_worked &&
           !state->pending_retries;
}

bool fault_revoke_between_calls(struct lab_exchange *exchange)
{
    return is_between_calls(exchange) && fault_revoke_grants(exchange);
}

bool fault_move_between_calls(struct lab_exchange *exchange)
{
    if (!is_between_calls(exchange))
        return false;
    exchange->entry->named_issuer = exchange->lab->state.named_issuer = ISSUER_SECOND;
    return true;
}

static bool set_member(struct lab_exchange *exchange, const char *name, json_t *value)
{
    return json_object_set_new(exchange->reply, name, value) == 0;
}

bool fault_point_to_odd_url(struct lab_exchange *exchange)
{
    return set_member(exchange, "resource_metadata",
                      json_pack("s+", exchange->request->base_url, ODD_METADATA_PATH));
}

bool fault_list_write_scope(struct lab_exchange *exchange)
{
    const struct scope *scopes = exchange->service->scopes;
    return set_member(exchange, "scopes_supported",
                      json_pack("[ss]", scopes[0].name, scopes[1].name));
}

bool fault_list_offline_access(struct lab_exchange *exchange)
{
    json_t *scopes = json_object_get(exchange->reply, "scopes_supported");
    return json_array_append_new(scopes, json_string("offline_access")) == 0;
}

bool fault_list_one_method(struct lab_exchange *exchange)
{
    return set_member(exchange, "token_endpoint_auth_methods_supported",
                      json_pack("[s]", exchange->lab->state.scenario->method));
}

/*
 * The second issuer's endpoints differ too, so the lab can tell a client that uses this document
 * from one that guesses the usual paths.
 */
bool fault_name_second_issuer(struct lab_exchange *exchange)
{
    issuers_describe_second(exchange);
    return exchange->entry->issuer != ISSUER_SECOND;
}

bool fault_add_slash_to_iss(struct lab_exchange *exchange)
{
    const char *issuer = issuer_url(exchange, exchange->lab->state.authorizing_issuer);
    return set_member(exchange, "iss", json_pack("s+", issuer, "/"));
}
