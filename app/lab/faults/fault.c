#include "app/lab/faults/actions.h"

#include "authz/client/assertion.h"
#include "authz/client/client_metadata.h"

/* clang-format off */
static const struct fault_definition definitions[FAULT_COUNT] = {
    [FAULT_CHALLENGE_NO_URL] = {STEP_MCP, "left resource_metadata out of the challenge",
        .patch = "{\"resource_metadata\": null}"},
    [FAULT_CHALLENGE_ODD_URL] = {STEP_MCP, "pointed resource_metadata at an unusual URL",
        .on_reply = fault_point_to_odd_url},
    [FAULT_CHALLENGE_NO_SCOPE] = {STEP_MCP, "left scope out of the challenge",
        .patch = "{\"scope\": null}"},
    [FAULT_RESOURCE_AT_ODD_URL] = {STEP_RESOURCE_METADATA, "serves this at an unusual URL only",
        .on_request = fault_serve_at_one_place, .place = PLACE_ODD_URL},
    [FAULT_RESOURCE_AT_PATH] = {STEP_RESOURCE_METADATA, "serves this at the path form only",
        .on_request = fault_serve_at_one_place, .place = PLACE_PATH},
    [FAULT_RESOURCE_AT_ROOT] = {STEP_RESOURCE_METADATA, "serves this at the root only",
        .on_request = fault_serve_at_one_place, .place = PLACE_ROOT},
    [FAULT_RESOURCE_NOWHERE] = {STEP_RESOURCE_METADATA, "serves no resource metadata",
        .on_request = fault_serve_at_one_place, .place = PLACE_NOWHERE},
    [FAULT_RESOURCE_FOREIGN] = {STEP_RESOURCE_METADATA, "claimed to be another resource",
        .patch = "{\"resource\": \"https://other.example/mcp\"}"},
    [FAULT_RESOURCE_MORE_SCOPES] = {STEP_RESOURCE_METADATA, "listed the write scope too",
        .on_reply = fault_list_write_scope},
    [FAULT_RESOURCE_NO_SCOPES] = {STEP_RESOURCE_METADATA, "left out scopes_supported",
        .patch = "{\"scopes_supported\": null}"},

    [FAULT_SERVER_AT_OAUTH] = {STEP_SERVER_METADATA, "serves this under the OAuth name only",
        .on_request = fault_serve_at_one_place, .place = PLACE_OAUTH},
    [FAULT_SERVER_AT_OIDC_INSERTED] = {STEP_SERVER_METADATA,
        "serves this under the OpenID name only, before any path",
        .on_request = fault_serve_at_one_place, .place = PLACE_OIDC_INSERTED},
    [FAULT_SERVER_AT_OIDC_APPENDED] = {STEP_SERVER_METADATA,
        "serves this under the OpenID name only, after the path",
        .on_request = fault_serve_at_one_place, .place = PLACE_OIDC_APPENDED},
    [FAULT_SERVER_AS_OIDC] = {STEP_SERVER_METADATA, "added what OpenID Connect requires",
        .patch = "{\"subject_types_supported\": [\"public\"],"
                 " \"id_token_signing_alg_values_supported\": [\"RS256\"]}"},
    [FAULT_SERVER_FOREIGN] = {STEP_SERVER_METADATA, "served another issuer's metadata",
        .on_reply = fault_name_second_issuer},
    [FAULT_SERVER_NO_ISS] = {STEP_SERVER_METADATA, "did not advertise iss",
        .patch = "{\"authorization_response_iss_parameter_supported\": null}"},
    [FAULT_SERVER_NO_PKCE] = {STEP_SERVER_METADATA, "left out code_challenge_methods_supported",
        .patch = "{\"code_challenge_methods_supported\": null}"},
    [FAULT_SERVER_NO_CIMD] = {STEP_SERVER_METADATA, "did not advertise metadata documents",
        .patch = "{\"client_id_metadata_document_supported\": null}"},
    [FAULT_SERVER_NO_DCR] = {STEP_SERVER_METADATA, "left out registration_endpoint",
        .patch = "{\"registration_endpoint\": null}"},
    [FAULT_SERVER_MACHINES_ONLY] = {STEP_SERVER_METADATA, "offered client_credentials only",
        .patch = "{\"grant_types_supported\": [\"client_credentials\"]}"},
    [FAULT_SERVER_OFFLINE_ACCESS] = {STEP_SERVER_METADATA, "listed offline_access",
        .on_reply = fault_list_offline_access},
    [FAULT_SERVER_ONE_METHOD] = {STEP_SERVER_METADATA, "listed one way to authenticate",
        .on_reply = fault_list_one_method},

    [FAULT_REGISTER_REFUSED] = {STEP_REGISTER, "refused the registration",
        .on_request = fault_refuse, .status = 400, .error = "invalid_client_metadata"},
    [FAULT_REGISTER_ALTERED] = {STEP_REGISTER, "changed the name, and added and removed members",
        .patch = "{\"client_name\": \"Renamed by the lab\", \"application_type\": null,"
                 " \"client_id_issued_at\": null, \"x_lab\": {\"unknown\": [true]}}"},
    [FAULT_REGISTER_UNUSABLE] = {STEP_REGISTER, "demanded a certificate that the client lacks",
        .patch = "{\"token_endpoint_auth_method\": \"tls_client_auth\", \"client_secret\": null}"},
    [FAULT_REGISTER_ONE_METHOD] = {STEP_REGISTER, "registered the one method that it allows",
        .on_request = fault_register_method},

    [FAULT_ISS_MISSING] = {STEP_AUTHORIZE, "left out iss", .patch = "{\"iss\": null}"},
    [FAULT_ISS_WRONG] = {STEP_AUTHORIZE, "sent another issuer as iss",
        .patch = "{\"iss\": \"https://other.example\"}"},
    [FAULT_ISS_SLASH] = {STEP_AUTHORIZE, "added a slash to iss",
        .on_reply = fault_add_slash_to_iss},
    [FAULT_STATE_MISSING] = {STEP_AUTHORIZE, "left out state", .patch = "{\"state\": null}"},
    [FAULT_STATE_WRONG] = {STEP_AUTHORIZE, "sent another state",
        .patch = "{\"state\": \"not-the-state-that-was-sent\"}"},
    [FAULT_AUTHORIZE_ERROR] = {STEP_AUTHORIZE, "sent an error instead of a code",
        .patch = "{\"code\": null, \"error\": \"access_denied\","
                 " \"error_description\": \"" FAULT_ERROR_TEXT "\"}"},
    [FAULT_AUTHORIZE_NO_USERS] = {STEP_AUTHORIZE, "serves no users",
        .on_request = fault_refuse, .status = 400, .error = "unsupported_response_type"},
    [FAULT_RESOURCE_REQUIRED] = {STEP_ANY, "insisted on the canonical resource",
        .on_request = fault_require_resource},

    [FAULT_TOKEN_ONE_METHOD] = {STEP_TOKEN, "refused this way to authenticate",
        .on_request = fault_require_method},
    [FAULT_TOKEN_SHORT] = {STEP_TOKEN, "gave the token one second",
        .on_reply = fault_shorten_token},
    [FAULT_TOKEN_500] = {STEP_TOKEN, "failed with 500",
        .on_request = fault_refuse, .status = 500, .error = "server_error"},
    [FAULT_TOKEN_HTML] = {STEP_TOKEN, "answered with a web page",
        .on_request = fault_serve_html},
    [FAULT_REFRESH_REVOKED] = {STEP_TOKEN, "revoked the grant",
        .on_request = fault_revoke_grants, .on_refresh_only = true, .times = 1},
    [FAULT_REFRESH_INVALID_CLIENT] = {STEP_TOKEN, "no longer knows this client",
        .on_request = fault_reject_client, .status = 401, .error = "invalid_client"},
    [FAULT_REFRESH_UNAUTHORIZED_CLIENT] = {STEP_TOKEN, "no longer serves this client",
        .on_request = fault_reject_client, .status = 400, .error = "unauthorized_client"},
    [FAULT_REFRESH_NOT_ROTATED] = {STEP_TOKEN, "returned no new refresh token",
        .on_request = fault_swap_refresh_token, .on_reply = fault_hide_refresh_token,
        .on_refresh_only = true},
    [FAULT_REFRESH_LOST] = {STEP_TOKEN, "closed the connection instead of sending this reply",
        .on_reply = fault_drop_connection, .on_refresh_only = true, .times = 1},

    [FAULT_SERVER_DEVICES_ONLY] = {STEP_SERVER_METADATA, "offered the device grant only",
        .patch = "{\"grant_types_supported\": [\"" DEVICE_CODE_GRANT "\", \"refresh_token\"]}"},
    [FAULT_DEVICE_QUICK] = {STEP_DEVICE, "set the interval to one second",
        .patch = "{\"interval\": 1}"},
    [FAULT_DEVICE_PENDING] = {STEP_TOKEN, "said that the user has yet to answer",
        .on_request = fault_refuse_poll, .status = 400, .error = "authorization_pending",
        .times = 1},
    [FAULT_DEVICE_SLOW_DOWN] = {STEP_TOKEN, "asked for slower polls",
        .on_request = fault_refuse_poll, .status = 400, .error = "slow_down", .times = 1},
    [FAULT_DEVICE_DENIED] = {STEP_TOKEN, "said that the user denied the request",
        .on_request = fault_refuse_poll, .status = 400, .error = "access_denied"},
    [FAULT_DEVICE_EXPIRED] = {STEP_TOKEN, "said that the device code has expired",
        .on_request = fault_refuse_poll, .status = 400, .error = "expired_token"},
    [FAULT_SERVER_ASSERTIONS_ONLY] = {STEP_SERVER_METADATA, "offered the JWT bearer grant only",
        .patch = "{\"grant_types_supported\": [\"" JWT_BEARER_GRANT "\"]}"},
    [FAULT_ASSERTION_REFUSED] = {STEP_TOKEN, "refused the assertion",
        .on_request = fault_refuse_assertion, .status = 400, .error = "invalid_grant"},
    [FAULT_PROVIDER] = {STEP_EXCHANGE, "answered as the identity provider",
        .on_request = fault_exchange_id_token},

    [FAULT_ALWAYS_401] = {STEP_MCP, "refuses every token", .on_request = fault_refuse_token},
    [FAULT_ALWAYS_403] = {STEP_MCP, "finds every token's scope too narrow",
        .on_request = fault_refuse_call},
    [FAULT_CALL_NEEDS_WRITE] = {STEP_MCP, "asked for the write scope, and named no other",
        .on_request = fault_call_needs_write},
    [FAULT_STREAM_NEEDS_WRITE] = {STEP_MCP, "asked for the write scope to open the stream",
        .on_request = fault_stream_needs_write},
    [FAULT_EXPIRE_ONCE] = {STEP_MCP, "held this call until its token had expired",
        .on_request = fault_outlast_token, .times = 1},
    [FAULT_EXPIRE_TWICE] = {STEP_MCP, "held this call until its token had expired",
        .on_request = fault_outlast_token, .times = 2},
    [FAULT_EXPIRED] = {STEP_MCP, "refused the expired token",
        .on_request = fault_refuse_expired},
    [FAULT_REVOKE] = {STEP_MCP, "revoked the grant",
        .on_request = fault_revoke_between_calls, .times = 1},
    [FAULT_MOVE_ISSUER] = {STEP_MCP, "moved to the second issuer",
        .on_request = fault_move_between_calls, .times = 1},
    [FAULT_EXPIRE_AT_SECOND_ISSUER] = {STEP_SERVER_METADATA,
        "held this request until the first issuer's token had expired",
        .on_request = fault_wait_at_second_issuer, .times = 1},

    [FAULT_DPOP_REQUIRED] = {STEP_ANY, "required DPoP",
        .on_request = fault_require_proof, .on_reply = fault_announce_dpop},
    [FAULT_DPOP_TOKEN_NONCE] = {STEP_TOKEN, "demanded a nonce", .on_request = fault_require_nonce},
    [FAULT_DPOP_NEW_NONCE] = {STEP_TOKEN, "sent a new nonce",
        .on_reply = fault_renew_nonce, .times = 1},
    [FAULT_DPOP_RESOURCE_NONCE] = {STEP_MCP, "demanded a nonce", .on_request = fault_require_nonce},
    [FAULT_SERVER_PUSH_ONLY] = {STEP_SERVER_METADATA, "required pushed requests",
        .patch = "{\"require_pushed_authorization_requests\": true}"},
    [FAULT_PUSH_REQUIRED] = {STEP_AUTHORIZE, "refused a request that was not pushed",
        .on_request = fault_require_push},
    [FAULT_PUSH_REFUSED] = {STEP_AUTHORIZE, "refused the pushed request",
        .on_request = fault_refuse_push, .status = 400, .error = "invalid_scope"},
};
/* clang-format on */

const char *fault_note(enum fault fault)
{
    return definitions[fault].note;
}

static bool applies(const struct lab_exchange *exchange, enum fault fault)
{
    const struct fault_definition *definition = &definitions[fault];
    const struct entry *entry = exchange->entry;
    enum step step = entry->is_callback ? STEP_AUTHORIZE : entry->step;
    return (!definition->step || definition->step == step) &&
           !fault_is_used_up(exchange->lab, fault) &&
           (!definition->on_refresh_only ||
            text_equal(entry_sent(entry, "grant_type"), "refresh_token"));
}

bool fault_is_used_up(const struct lab *lab, enum fault fault)
{
    return definitions[fault].times && lab->state.applied[fault] >= definitions[fault].times;
}

static void note(struct lab_exchange *exchange, enum fault fault)
{
    exchange->entry->faults[fault] = true;
    exchange->lab->state.applied[fault]++;
}

void faults_on_request(struct lab_exchange *exchange)
{
    const enum fault *faults = exchange->lab->state.scenario->faults;
    for (size_t i = 0; i < SCENARIO_FAULTS_MAX && !exchange->response->status; i++) {
        const struct fault_definition *definition = exchange->fault = &definitions[faults[i]];
        if (definition->on_request && applies(exchange, faults[i]) &&
            definition->on_request(exchange))
            note(exchange, faults[i]);
    }
}

static bool apply_patch(struct lab_exchange *exchange)
{
    json_t *patch =
        arena_json(exchange->arena, memory_check(json_loads(exchange->fault->patch, 0, NULL)));
    const char *name;
    json_t *value;
    json_object_foreach (patch, name, value) {
        if (json_is_null(value))
            json_object_del(exchange->reply, name);
        else
            json_object_set(exchange->reply, name, value);
    }
    return true;
}

void faults_on_reply(struct lab_exchange *exchange)
{
    const enum fault *faults = exchange->lab->state.scenario->faults;
    bool is_challenge = exchange->entry->step == STEP_MCP &&
                        lab_exchange_reply_header(exchange, "WWW-Authenticate");
    /* What alters an authorization response has to wait for the browser. */
    if ((exchange->response->status >= 400 && !is_challenge) || entry_is_push(exchange->entry))
        return;
    for (size_t i = 0; i < SCENARIO_FAULTS_MAX; i++) {
        const struct fault_definition *definition = exchange->fault = &definitions[faults[i]];
        fault_action *action = definition->patch ? apply_patch : definition->on_reply;
        if (action && applies(exchange, faults[i]) && action(exchange))
            note(exchange, faults[i]);
    }
}
