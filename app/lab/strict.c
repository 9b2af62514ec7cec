#include "app/lab/strict.h"

#include "authz/client/client_metadata.h"
#include "authz/client/redirect_uri.h"
#include "core/base/json.h"
#include "core/crypto/foreign_jwt.h"
#include "core/policy/scope.h"

#include <string.h>

static bool lacks_resource(const struct passage *passage)
{
    return !passage->entry->names_service;
}

static bool has_unknown_scope(const struct passage *passage)
{
    const struct policy *policy = passage->request->policy;
    const char *resource = passage_parameter(passage, "resource");
    const struct service *service = policy_service_for_resource(policy, resource);
    struct strings names = strings_split(passage->arena, passage_parameter(passage, "scope"));
    bool lists_offline_access = passage->lab->trial.applied[FAULT_SERVER_OFFLINE_ACCESS] > 0;
    for (size_t i = 0; i < names.count; i++)
        if (!scope_find(service, slice_of(names.items[i])) &&
            !(lists_offline_access && text_equal(names.items[i], "offline_access")))
            return true;
    return false;
}

/* What an administrator or a document registered leaves the client a choice. */
static bool departs_from_registered_method(const struct passage *passage)
{
    const struct entry *entry = passage->entry;
    struct stored_client client;
    if (!entry->client_id ||
        store_find_client(lab_store(passage->lab), passage->arena, entry->client_id, &client) !=
            STORE_OK ||
        client.kind != CLIENT_DYNAMIC)
        return false;
    json_t *metadata = arena_json(passage->arena, json_loads(client.metadata, 0, NULL));
    return !text_equal(json_member_text(metadata, "token_endpoint_auth_method"),
                       entry->authentication);
}

static bool has_loose_audience(const struct passage *passage)
{
    const char *assertion = passage_parameter(passage, "client_assertion");
    struct foreign_jwt jwt;
    if (!assertion || !foreign_jwt_parse(passage->arena, assertion, &jwt))
        return false;
    const json_t *audience = json_object_get(jwt.claims, "aud");
    const json_t *sole = json_array_size(audience) == 1 ? json_array_get(audience, 0) : audience;
    return !text_equal(json_string_value(sole), passage->request->policy->issuer);
}

static bool lacks_application_type(const struct passage *passage)
{
    const char *type = passage_parameter(passage, "application_type");
    return !text_equal(type, "native") && !text_equal(type, "web");
}

static bool has_null_member(const struct passage *passage)
{
    const char *name;
    json_t *value;
    json_object_foreach (passage->parameters, name, value) {
        if (json_is_null(value))
            return true;
    }
    return false;
}

static bool has_odd_redirect_uri(const struct passage *passage)
{
    struct strings uris =
        client_metadata_list(passage->arena, passage->parameters, "redirect_uris");
    for (size_t i = 0; i < uris.count; i++) {
        enum redirect_kind kind = redirect_uri_inspect(passage->arena, uris.items[i]).kind;
        if (kind != REDIRECT_HTTPS && kind != REDIRECT_LOOPBACK)
            return true;
    }
    return false;
}

static bool is_at_no_known_place(const struct passage *passage)
{
    return passage->entry->place == PLACE_NONE;
}

static bool has_token_in_url(const struct passage *passage)
{
    return json_object_get(passage->entry->query, "access_token") != NULL;
}

static bool has_trailing_slash(const struct passage *passage)
{
    return !text_equal(passage->request->path, passage->service->path);
}

/* A request with no token still gets the 401 that starts a login. */
static bool accepts_too_little(const struct passage *passage)
{
    const char *accept = http_header(passage->request, "Accept");
    return passage->entry->bearer && passage->request->method == HTTP_POST &&
           !(accept && strcasestr(accept, "application/json") &&
             strcasestr(accept, "text/event-stream"));
}

static bool lacks_version(const struct passage *passage)
{
    return passage->entry->bearer && !http_header(passage->request, "MCP-Protocol-Version") &&
           !text_equal(passage_parameter(passage, "method"), "initialize");
}

#define CANONICAL_RESOURCE "resource must be the canonical URI of the MCP server, sent once"

/* In order: a later check may rely on an earlier one. */
static const struct check {
    enum step step;
    unsigned status;
    bool (*is_sloppy)(const struct passage *passage);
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

void strict_check(struct passage *passage)
{
    for (const struct check *check = checks; check < checks + COUNT_OF(checks); check++) {
        if (check->step != passage->entry->step || !check->is_sloppy(passage))
            continue;
        passage->entry->refused_as_sloppy = true;
        passage_refuse(passage, check->status, check->error,
                       arena_format(passage->arena, "--strict: %s", check->description));
        return;
    }
}
