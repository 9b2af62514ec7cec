/* The actions of those faults that take more than a patch to the reply. */
#include "app/lab/mischief.h"

#include "app/lab/issuers.h"
#include "core/base/json.h"
#include "core/policy/scope.h"
#include "mcp/gate/gate.h"
#include "store/oauth/mass_expiry.h"
#include "web/cors.h"
#include "web/page.h"

#include <stdlib.h>

bool mischief_refuse(struct passage *passage)
{
    passage_refuse(passage, passage->fault->status, passage->fault->error, FAULT_ERROR_TEXT);
    return true;
}

/* As a captive portal or a firewall would. */
bool mischief_serve_html(struct passage *passage)
{
    cors_allow(passage->response);
    page_send_error(passage->request, passage->response, 200, "blocked", FAULT_ERROR_TEXT);
    return true;
}

bool mischief_serve_at_one_place(struct passage *passage)
{
    if (passage->entry->place != passage->fault->place)
        passage_refuse(passage, 404, "not_found", "nothing is served here");
    else if (passage->fault->step == STEP_SERVER_METADATA)
        passage->request->path = OAUTH_METADATA_PATH;
    else
        passage->request->path =
            arena_format(passage->arena, RESOURCE_METADATA_PATH "%s", passage->service->path);
    return true;
}

bool mischief_require_resource(struct passage *passage)
{
    const struct entry *entry = passage->entry;
    if ((entry->step != STEP_AUTHORIZE && entry->step != STEP_TOKEN) || entry->names_service)
        return false;
    passage_refuse(passage, 400, "invalid_target",
                   arena_format(passage->arena, "resource must be %s", passage->service->url));
    return true;
}

/* RFC 7591 §3.2.1 lets a server replace what a client asked for. */
bool mischief_register_method(struct passage *passage)
{
    passage_set_parameter(passage, "token_endpoint_auth_method",
                          passage->lab->trial.scenario->method);
    return true;
}

bool mischief_require_method(struct passage *passage)
{
    const char *method = passage->lab->trial.scenario->method;
    if (text_equal(passage->entry->authentication, method))
        return false;
    passage_refuse(passage, 401, "invalid_client",
                   arena_format(passage->arena, "the only method here is %s", method));
    return true;
}

bool mischief_revoke_grants(struct passage *passage)
{
    return store_revoke_grants(lab_store(passage->lab)) == STORE_OK;
}

/* The first client to refresh is refused from then on. A newly registered one is not. */
bool mischief_condemn_client(struct passage *passage)
{
    struct trial *trial = &passage->lab->trial;
    const struct entry *entry = passage->entry;
    if (!trial->condemned_client && text_equal(entry_sent(entry, "grant_type"), "refresh_token"))
        trial->condemned_client = memory_string(entry->client_id);
    return text_equal(trial->condemned_client, entry->client_id) && mischief_refuse(passage);
}

static void replace_string(char **place, const char *text)
{
    free(*place);
    *place = memory_string(text);
}

/* The server always rotates, so the lab follows the rotation on the client's behalf. */
bool mischief_swap_refresh_token(struct passage *passage)
{
    const struct trial *trial = &passage->lab->trial;
    if (text_equal(entry_sent(passage->entry, "refresh_token"), trial->kept_refresh_token))
        passage_set_parameter(passage, "refresh_token", trial->hidden_refresh_token);
    return false;
}

bool mischief_hide_refresh_token(struct passage *passage)
{
    struct trial *trial = &passage->lab->trial;
    replace_string(&trial->kept_refresh_token, entry_sent(passage->entry, "refresh_token"));
    replace_string(&trial->hidden_refresh_token, json_member_text(passage->reply, "refresh_token"));
    return json_object_del(passage->reply, "refresh_token") == 0;
}

bool mischief_drop(struct passage *passage)
{
    passage->entry->dropped = true;
    return true;
}

bool mischief_refuse_token(struct passage *passage)
{
    if (!passage->entry->bearer)
        return false;
    cors_allow(passage->response);
    gate_refuse(passage->request, passage->response, passage->service, VERDICT_UNKNOWN);
    return true;
}

/* The challenge names `held` and the write scope. */
static bool ask_for_write(struct passage *passage, scope_set held)
{
    cors_allow(passage->response);
    gate_ask_for_scopes(passage->request, passage->response,
                        &(struct auth_context){.service = passage->service, .held = held},
                        SCOPE_WRITE);
    return true;
}

/* None for a token that this scenario did not issue, which is left to the gate. */
static scope_set scopes_of_token(const struct passage *passage)
{
    const struct entry *source = transcript_source(&passage->lab->transcript, passage->entry);
    return scope_parse(passage->service, entry_got(source, "scope"));
}

bool mischief_refuse_call(struct passage *passage)
{
    return passage->entry->is_call && scopes_of_token(passage) &&
           ask_for_write(passage, SCOPE_READ);
}

bool mischief_call_needs_write(struct passage *passage)
{
    return passage->entry->is_call && scopes_of_token(passage) == SCOPE_READ &&
           ask_for_write(passage, 0);
}

bool mischief_stream_needs_write(struct passage *passage)
{
    return passage->entry->method == HTTP_GET && scopes_of_token(passage) == SCOPE_READ &&
           ask_for_write(passage, SCOPE_READ);
}

/*
 * A client may rightly give up when a fresh token is refused, or when a request is refused twice.
 * So a token is taken away only once it has served, and when no request awaits its second try.
 */
static bool is_between_calls(const struct passage *passage)
{
    const struct trial *trial = &passage->lab->trial;
    return passage->entry->is_call && passage->entry->bearer && trial->token_is_settled &&
           !trial->unrepeated;
}

bool mischief_expire_between_calls(struct passage *passage)
{
    return is_between_calls(passage) &&
           store_expire_access_tokens(lab_store(passage->lab)) == STORE_OK;
}

bool mischief_revoke_between_calls(struct passage *passage)
{
    return is_between_calls(passage) && mischief_revoke_grants(passage);
}

bool mischief_move_between_calls(struct passage *passage)
{
    if (!is_between_calls(passage))
        return false;
    passage->entry->named_issuer = passage->lab->trial.named_issuer = ISSUER_SECOND;
    return true;
}

static bool set_member(struct passage *passage, const char *name, json_t *value)
{
    return json_object_set_new(passage->reply, name, value) == 0;
}

bool mischief_point_to_odd_url(struct passage *passage)
{
    return set_member(passage, "resource_metadata",
                      json_pack("s+", passage->request->base_url, ODD_METADATA_PATH));
}

bool mischief_list_write_scope(struct passage *passage)
{
    const struct scope *scopes = passage->service->scopes;
    return set_member(passage, "scopes_supported",
                      json_pack("[ss]", scopes[0].name, scopes[1].name));
}

bool mischief_list_offline_access(struct passage *passage)
{
    json_t *scopes = json_object_get(passage->reply, "scopes_supported");
    return json_array_append_new(scopes, json_string("offline_access")) == 0;
}

bool mischief_list_one_method(struct passage *passage)
{
    return set_member(passage, "token_endpoint_auth_methods_supported",
                      json_pack("[s]", passage->lab->trial.scenario->method));
}

/*
 * Its endpoints differ too, so that using this document can be told from guessing the usual
 * ones.
 */
bool mischief_name_second_issuer(struct passage *passage)
{
    issuers_describe_second(passage);
    return passage->entry->issuer != ISSUER_SECOND;
}

bool mischief_add_slash_to_iss(struct passage *passage)
{
    const char *issuer = issuer_url(passage, passage->lab->trial.authorizing_issuer);
    return set_member(passage, "iss", json_pack("s+", issuer, "/"));
}
