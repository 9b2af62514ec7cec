#include "authz/client/client.h"

#include "authz/client/cimd.h"
#include "authz/client/client_metadata.h"
#include "authz/client/redirect_uri.h"
#include "authz/client/registration_policy.h"
#include "core/base/json.h"
#include "core/json/scan.h"

static struct strings texts_of(struct arena *arena, struct slice array)
{
    size_t count = 0;
    struct slice element;
    for (struct slice rest = span_inside(array); span_next_element(&rest, &element);)
        count++;
    const char **items = arena_array(arena, count, sizeof *items);
    count = 0;
    for (struct slice rest = span_inside(array); span_next_element(&rest, &element);) {
        items[count] = span_text(arena, element);
        count += items[count] != NULL;
    }
    return (struct strings){items, count};
}

/* Every token request comes here, and the scanner takes a fraction of jansson's time. */
static void describe(struct arena *arena, const struct stored_client *stored, const char *host,
                     struct client *client)
{
    struct slice metadata = json_scan(slice_of(stored->metadata), NULL);
    struct slice keys = span_get(metadata, "jwks");
    struct strings grant_types = texts_of(arena, span_get(metadata, "grant_types"));
    *client = (struct client){
        .id = stored->id,
        .kind = stored->kind,
        .name = stored->name,
        .host = host,
        .redirect_uris = texts_of(arena, span_get(metadata, "redirect_uris")),
        .is_public = span_is(span_get(metadata, "token_endpoint_auth_method"), "none"),
        .secret_hash = stored->secret_hash,
        .keys = keys.data ? arena_json(arena, json_loadb(keys.data, keys.length, 0, NULL)) : NULL,
        .keys_uri = span_text(arena, span_get(metadata, "jwks_uri")),
        .refreshes = strings_contain(grant_types, "refresh_token"),
        .is_device = client_metadata_is_device(grant_types, stored->kind),
        .always_uses_dpop = span_type(span_get(metadata, "dpop_bound_access_tokens")) == SPAN_TRUE,
        .always_pushes =
            span_type(span_get(metadata, "require_pushed_authorization_requests")) == SPAN_TRUE,
        .service = stored->service,
        .scope = stored->scope,
        .service_identity = stored->service_identity,
        .workload = stored->workload,
    };
}

/* An authorization, from its request to the redemption of its code. */
struct login {
    const char *redirect_uri; /* NULL until it has been accepted */
};

/*
 * What restricts logins with a fetched document, but not its grants. Anyone can cause a fetch, and
 * a native app's document may differ with each. So a login keeps the loopback URI that it began
 * with, which leads to no other machine.
 */
static struct oauth_error admit_login(const struct http_request *request,
                                      struct stored_client *stored, const char *host,
                                      const struct login *login)
{
    struct arena *arena = request->arena;
    if (!stored->fetched_at || !registration_policy_allows_fetch(request->policy, host))
        return invalid_client("the client's metadata document has been withdrawn");
    json_t *metadata = arena_json(arena, json_loads(stored->metadata, 0, NULL));
    if (!metadata)
        return invalid_client("the stored copy of the client's metadata document is damaged");
    const char *uri = login->redirect_uri;
    if (uri && redirect_uri_inspect(arena, uri).kind == REDIRECT_LOOPBACK)
        json_object_set_new(metadata, "redirect_uris", json_pack("[s]", uri));
    struct oauth_error error =
        registration_policy_apply_to_document(arena, request->policy, host, metadata);
    if (error.code)
        return invalid_client(error.description);
    stored->metadata = json_text(arena, metadata, JSON_COMPACT);
    return OAUTH_OK;
}

static struct oauth_error load(struct authz *authz, const struct http_request *request,
                               const char *client_id, const struct login *login,
                               struct client *client)
{
    const struct policy *policy = request->policy;
    struct arena *arena = request->arena;
    if (!client_id)
        return invalid_client("client_id is missing");
    struct stored_client stored;
    enum store_result result = store_find_client(authz->store, arena, client_id, &stored);
    if (store_is_unavailable(result))
        return oauth_store_unavailable();
    if (result != STORE_OK)
        return invalid_client("no client has this client_id; it has to register again");
    if (stored.disabled)
        return invalid_client("the client is disabled");

    const char *host = NULL;
    if (stored.kind == CLIENT_CIMD && cimd_url_problem(arena, client_id, &host))
        return invalid_client("client_id cannot name a metadata document");
    /* The row is updated only when an authorization starts, but a pin must apply at once. */
    const json_t *pinned = host ? json_object_get(policy->cimd.pinned, client_id) : NULL;
    if (pinned) {
        json_t *metadata = NULL;
        struct oauth_error error = client_metadata_accept(arena, pinned, CLIENT_CIMD, &metadata);
        if (error.code)
            return invalid_client(error.description);
        stored.metadata = json_text(arena, metadata, JSON_COMPACT);
    } else if (host) {
        if (!registration_policy_allows_host(policy, host))
            return invalid_client("this server no longer admits clients of that host");
        struct oauth_error error = login ? admit_login(request, &stored, host, login) : OAUTH_OK;
        if (error.code)
            return error;
    }
    describe(arena, &stored, host, client);
    return OAUTH_OK;
}

struct oauth_error client_resolve(struct authz *authz, const struct http_request *request,
                                  struct http_response *response, const char *client_id,
                                  struct client *client)
{
    if (client_id && cimd_is_url(client_id)) {
        struct oauth_error error = cimd_update(authz, request, response, client_id);
        if (error.code)
            return error;
    }
    return load(authz, request, client_id, &(struct login){0}, client);
}

struct oauth_error client_resume(struct authz *authz, const struct http_request *request,
                                 const char *client_id, const char *redirect_uri,
                                 struct client *client)
{
    return load(authz, request, client_id, &(struct login){redirect_uri}, client);
}

struct oauth_error client_find(struct authz *authz, const struct http_request *request,
                               const char *client_id, struct client *client)
{
    return load(authz, request, client_id, NULL, client);
}

struct oauth_error client_check_device_grant(const struct policy *policy,
                                             const struct client *client)
{
    if (client->is_device || policy->device_grant_for_all)
        return OAUTH_OK;
    return unauthorized_client("the device grant is for clients made by `postern client add "
                               "--device`, unless deviceGrant is set to any");
}

bool client_is_machine(const struct client *client)
{
    return client->kind == CLIENT_PREREGISTERED && client->service && !client->is_public;
}

const struct service *client_service(const struct policy *policy, const struct client *client)
{
    const struct service *service = policy_service_named(policy, client->service);
    return service && text_equal(service->identity, client->service_identity) ? service : NULL;
}
