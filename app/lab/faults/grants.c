/* The user of a device, and the provider that exchanges an ID token for an ID-JAG. */
#include "app/lab/faults/actions.h"

#include "app/lab/provider.h"
#include "authz/client/assertion.h"
#include "core/base/json.h"
#include "core/policy/issuer.h"
#include "core/policy/scope.h"
#include "store/oauth/devices.h"
#include "web/cors.h"

#define TOKEN_TYPE "urn:ietf:params:oauth:token-type:"

bool fault_refuse_poll(struct lab_exchange *exchange)
{
    return lab_exchange_parameter(exchange, "device_code") && fault_refuse(exchange);
}

bool fault_refuse_assertion(struct lab_exchange *exchange)
{
    return lab_exchange_parameter(exchange, "assertion") && fault_refuse(exchange);
}

/* Any web page can ask for a device code, so only throw-away notes are given away unasked. */
void lab_allow_device(struct lab_exchange *exchange)
{
    const struct lab *lab = exchange->lab;
    const char *code = lab_exchange_parameter(exchange, "device_code");
    if (!code || exchange->entry->step != STEP_TOKEN || lab->settings.interactive ||
        !lab->serves_notes_only)
        return;
    struct digest hash = digest_of(slice_of(code));
    struct device_request device;
    if (store_find_device_request(lab_store(lab), exchange->arena, NULL, &hash, &device) !=
        STORE_OK)
        return;
    const struct service *named = policy_service_named(lab->policy, device.service);
    const struct service *service = named ? named : exchange->service;
    scope_set asked = scope_parse(service, device.scope);
    scope_set scopes = scope_with_implied(service, asked ? asked : service->initial_scopes);
    struct approval approval = {
        .user_id = lab->fixtures.user.id,
        .client_id = device.client_id,
        .service = service->name,
        .binding = service->binding,
        .scope = scope_names(exchange->arena, service, scopes),
        .pending_limit = lab->policy->limits.pending_logins,
    };
    store_allow_device(lab_store(lab), exchange->arena, device.id, &approval);
}

static bool has(const struct lab_exchange *exchange, const char *name, const char *value)
{
    return text_equal(lab_exchange_parameter(exchange, name), value);
}

static const char *exchange_problem(const struct lab_exchange *exchange)
{
    const struct lab *lab = exchange->lab;
    const json_t *given = lab->fixtures.credentials[CREDENTIALS_ENTERPRISE];
    if (!has(exchange, "grant_type", TOKEN_EXCHANGE_GRANT))
        return "grant_type must be " TOKEN_EXCHANGE_GRANT;
    if (!has(exchange, "requested_token_type", TOKEN_TYPE "id-jag"))
        return "requested_token_type must be " TOKEN_TYPE "id-jag";
    if (!has(exchange, "subject_token_type", TOKEN_TYPE "id_token"))
        return "subject_token_type must be " TOKEN_TYPE "id_token";
    if (!secret_equal(lab_exchange_parameter(exchange, "subject_token"),
                      json_member_text(given, "idp_id_token")))
        return "subject_token must be the ID token that the lab gave";
    if (!issuer_is_same(lab_exchange_parameter(exchange, "audience"), lab->policy->issuer))
        return "audience must be the issuer of the authorization server";
    if (lab->settings.profile == PROFILE_MCP && lab_exchange_parameter(exchange, "resource") &&
        !exchange->entry->names_service)
        return "resource, if it is sent, must be the canonical URI of the MCP server";
    return NULL;
}

bool fault_exchange_id_token(struct lab_exchange *exchange)
{
    const char *problem = exchange_problem(exchange);
    if (problem) {
        lab_exchange_refuse(exchange, 400, "invalid_request", problem);
        return true;
    }
    const char *resource = lab_exchange_parameter(exchange, "resource");
    json_t *claims = json_pack(
        "{ss ss ss ss* ss}", "aud", lab_exchange_parameter(exchange, "audience"), "client_id",
        FIXTURE_ENTERPRISE_CLIENT, "resource", resource ? resource : exchange->service->url,
        "scope", lab_exchange_parameter(exchange, "scope"), "preferred_username", "employee");
    json_t *body = json_pack("{ss ss ss?}", "issued_token_type", TOKEN_TYPE "id-jag", "token_type",
                             "N_A", "access_token",
                             provider_sign(exchange->lab, exchange->arena, ID_JAG_TYPE, claims));
    cors_allow(exchange->response);
    http_send_json(exchange->response, 200, arena_json(exchange->arena, body));
    return true;
}
