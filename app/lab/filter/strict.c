#include "app/lab/filter/strict.h"

#include "app/lab/filter/issuers.h"
#include "authz/client/client_metadata.h"
#include "authz/client/redirect_uri.h"
#include "core/base/json.h"
#include "core/crypto/foreign_jwt.h"
#include "core/policy/scope.h"

#include <string.h>

static bool is_mcp_client(const struct lab_exchange *exchange)
{
    return exchange->lab->settings.profile == PROFILE_MCP;
}

static bool lacks_resource(const struct lab_exchange *exchange)
{
    return !exchange->entry->names_service &&
           !entry_may_lack_resource(&exchange->lab->transcript, exchange->entry) &&
           (is_mcp_client(exchange) || json_object_get(exchange->parameters, "resource"));
}

static bool has_unknown_scope(const struct lab_exchange *exchange)
{
    const struct policy *policy = exchange->request->policy;
    const char *resource = lab_exchange_parameter(exchange, "resource");
    const struct service *service =
        resource ? policy_service_for_resource(policy, resource) : exchange->service;
    struct strings names =
        strings_split(exchange->arena, lab_exchange_parameter(exchange, "scope"));
    bool lists_offline_access = exchange->lab->state.applied[FAULT_SERVER_OFFLINE_ACCESS] > 0;
    for (size_t i = 0; i < names.count; i++)
        if (!scope_find(service, slice_of(names.items[i])) &&
            !(lists_offline_access && text_equal(names.items[i], "offline_access")))
            return true;
    return false;
}

/*
 * Only a dynamically registered client is held to one method. A client that an administrator added,
 * or that has a metadata document, may choose.
 */
static bool departs_from_registered_method(const struct lab_exchange *exchange)
{
    const struct entry *entry = exchange->entry;
    struct stored_client client;
    if (!entry->client_id ||
        store_find_client(lab_store(exchange->lab), exchange->arena, entry->client_id, &client) !=
            STORE_OK ||
        client.kind != CLIENT_DYNAMIC)
        return false;
    json_t *metadata = arena_json(exchange->arena, json_loads(client.metadata, 0, NULL));
    return !text_equal(json_member_text(metadata, "token_endpoint_auth_method"),
                       entry->authentication);
}

static bool has_loose_audience(const struct lab_exchange *exchange)
{
    const char *assertion = lab_exchange_parameter(exchange, "client_assertion");
    struct foreign_jwt jwt;
    if (!assertion || !foreign_jwt_parse(exchange->arena, assertion, &jwt))
        return false;
    const json_t *audience = json_object_get(jwt.claims, "aud");
    const json_t *sole = json_array_size(audience) == 1 ? json_array_get(audience, 0) : audience;
    return !text_equal(json_string_value(sole), issuer_url(exchange, exchange->entry->issuer));
}

static bool lacks_application_type(const struct lab_exchange *exchange)
{
    const char *type = lab_exchange_parameter(exchange, "application_type");
    return is_mcp_client(exchange) && !text_equal(type, "native") && !text_equal(type, "web");
}

static bool has_null_member(const struct lab_exchange *exchange)
{
    const char *name;
    json_t *value;
    json_object_foreach (exchange->parameters, name, value) {
        if (json_is_null(value))
            return true;
    }
    return false;
}

static bool has_odd_redirect_uri(const struct lab_exchange *exchange)
{
    struct strings uris =
        client_metadata_list(exchange->arena, exchange->parameters, "redirect_uris");
    for (size_t i = 0; i < uris.count; i++) {
        enum redirect_kind kind = redirect_uri_inspect(exchange->arena, uris.items[i]).kind;
        if (is_mcp_client(exchange) && kind != REDIRECT_HTTPS && kind != REDIRECT_LOOPBACK)
            return true;
    }
    return false;
}

static bool is_at_no_known_place(const struct lab_exchange *exchange)
{
    return exchange->entry->place == PLACE_NONE;
}

static bool has_token_in_url(const struct lab_exchange *exchange)
{
    return json_object_get(exchange->entry->query, "access_token") != NULL;
}

static bool has_trailing_slash(const struct lab_exchange *exchange)
{
    return !text_equal(exchange->request->path, exchange->service->path);
}

/* A request with no token still gets the 401 that starts a login. */
static bool accepts_too_little(const struct lab_exchange *exchange)
{
    const char *accept = http_header(exchange->request, "Accept");
    return exchange->entry->bearer && exchange->request->method == HTTP_POST &&
           !(accept && strcasestr(accept, "application/json") &&
             strcasestr(accept, "text/event-stream"));
}

static bool lacks_version(const struct lab_exchange *exchange)
{
    return exchange->entry->bearer && !http_header(exchange->request, "MCP-Protocol-Version") &&
           !text_equal(lab_exchange_parameter(exchange, "method"), "initialize");
}

#define CANONICAL_RESOURCE "resource must be the canonical URI of the MCP server, sent once"

/* In order: a later check may rely on an earlier one. */
static const struct check {
    enum step step;
    unsigned status;
    bool (*is_sloppy)(const struct lab_exchange *exchange);
    const char *error;
    const char *description;
} checks[] = {
    {STEP_SERVER_METADATA, 404, is_at_no_known_place, "not_found",
     "look metadata up by the issuer, not by the URL of the MCP server"},
    {STEP_REGISTER, 400, lacks_application_type, "invalid_client_metadata",
     "application_type must be native or web"},
    {STEP_REGISTER, 400, has_null_member, "invalid_client_metadata",
     "leave out a member instead of sending null"},
    {STEP_REGISTER, 400, has_odd_redirect_uri, "invalid_redirect_uri",
     "every redirect URI must be https or loopback"},
    {STEP_AUTHORIZE, 400, lacks_resource, "invalid_target", CANONICAL_RESOURCE},
    {STEP_AUTHORIZE, 400, has_unknown_scope, "invalid_scope", "a scope is not this service's"},
    {STEP_TOKEN, 400, lacks_resource, "invalid_target", CANONICAL_RESOURCE},
    {STEP_TOKEN, 400, has_unknown_scope, "invalid_scope", "a scope is not this service's"},
    {STEP_TOKEN, 401, departs_from_registered_method, "invalid_client",
     "authenticate by the token_endpoint_auth_method that was registered"},
    {STEP_TOKEN, 401, has_loose_audience, "invalid_client",
     "the audience of an assertion must be the issuer alone"},
    {STEP_MCP, 400, has_token_in_url, "invalid_request", "a token must not be in the URL"},
    {STEP_MCP, 404, has_trailing_slash, "not_found", "the URL of the service ends in no slash"},
    {STEP_MCP, 406, accepts_too_little, "invalid_request",
     "Accept must list application/json and text/event-stream"},
    {STEP_MCP, 400, lacks_version, "invalid_request", "MCP-Protocol-Version is missing"},
};

void strict_check(struct lab_exchange *exchange)
{
    for (const struct check *check = checks; check < checks + COUNT_OF(checks); check++) {
        if (check->step != exchange->entry->step || !check->is_sloppy(exchange))
            continue;
        exchange->entry->refused_as_sloppy = true;
        lab_exchange_refuse(exchange, check->status, check->error,
                            arena_format(exchange->arena, "--strict: %s", check->description));
        return;
    }
}
