/*
 * A document is cached as its client's row. It is fetched only when an authorization begins, so
 * consent, the code and every refresh see the copy that began it, and wait on no other host.
 */
#include "authz/client/cimd.h"

#include "authz/client/client_metadata.h"
#include "authz/client/registration_policy.h"
#include "core/base/encoding.h"
#include "core/base/json.h"

#include <string.h>

#define URL_BYTES_MAX 2048

/* How long the last good copy of a document is used while its host is failing. */
#define STALE_SECONDS_MAX ((int64_t)7 * 24 * 3600)

bool cimd_is_url(const char *client_id)
{
    return strchr(client_id, ':') != NULL;
}

/* Escapes count too, since the host may decode them before it resolves the path. */
static bool path_is_plain(const char *path)
{
    struct buffer decoded = {0};
    bool plain = percent_decode(&decoded, slice_of(path), false);
    struct slice rest = buffer_slice(&decoded);
    for (struct slice segment; plain && slice_next(&rest, '/', &segment);)
        plain = !slice_is(segment, ".") && !slice_is(segment, "..");
    buffer_free(&decoded);
    return plain;
}

const char *cimd_url_problem(struct arena *arena, const char *client_id, const char **host)
{
    struct url url;
    if (strlen(client_id) > URL_BYTES_MAX || !url_parse(arena, client_id, &url))
        return "it is not a well-formed URL";
    if (!text_equal(url.scheme, "https"))
        return "it is not https";
    if (url.has_userinfo || url.has_fragment)
        return "it has a user name or a fragment";
    if (text_equal(url.path, "/") || !path_is_plain(url.path))
        return "it needs a path, with no dot segment";
    /* One client has one id, so that another spelling is no way around a ban. */
    if (!slice_starts_with(slice_of(client_id),
                           arena_format(arena, "%s/", url_origin(arena, &url))) ||
        slice_ends_with(slice_of(url.host), "."))
        return "its scheme, host and port are not in their normal form";
    *host = url.host;
    return NULL;
}

static struct oauth_error refuse(struct arena *arena, const char *client_id, const char *problem)
{
    return invalid_client(
        arena_format(arena, "the metadata document %.200s cannot be used: %s", client_id, problem));
}

/* §4.1. Returns NULL, or what is wrong. */
static const char *read_document(struct arena *arena, const json_t *document,
                                 struct stored_client *client)
{
    if (!text_equal(json_member_text(document, "client_id"), client->id))
        return "its client_id differs from its URL";
    const json_t *secret = json_object_get(document, "client_secret");
    if (secret && !json_is_null(secret))
        return "it publishes a client_secret";
    json_t *effective;
    struct oauth_error error = client_metadata_accept(arena, document, CLIENT_CIMD, &effective);
    if (!error.code)
        client_metadata_store(arena, effective, client);
    return error.description;
}

static struct oauth_error save(struct authz *authz, const struct http_request *request,
                               const struct stored_client *client)
{
    int64_t limit = request->policy->limits.unused_registrations;
    return store_add_client(authz->store, client, limit) == STORE_OK ? OAUTH_OK
                                                                     : oauth_store_unavailable();
}

const char *cimd_pin_problem(struct arena *arena, const char *client_id, const json_t *document)
{
    const char *host = NULL;
    const char *problem = cimd_url_problem(arena, client_id, &host);
    struct stored_client client = {.id = client_id, .kind = CLIENT_CIMD};
    return problem ? problem : read_document(arena, document, &client);
}

/* A pinned document is saved as never fetched, so it is not used once the pin is removed. */
static struct oauth_error use_pinned(struct authz *authz, const struct http_request *request,
                                     const json_t *document, struct stored_client *client)
{
    const char *saved = client->metadata;
    const char *problem = read_document(request->arena, document, client);
    if (problem)
        return refuse(request->arena, client->id, problem);
    if (text_equal(saved, client->metadata))
        return OAUTH_OK;
    client->fetched_at = client->fresh_until = 0;
    return save(authz, request, client);
}

static struct oauth_error fetch_document(struct authz *authz, const struct http_request *request,
                                         struct stored_client *client)
{
    struct fetched fetched;
    bool tried = fetch_gate_get(authz->fetches, request, client->id, &fetched);
    const char *problem =
        fetched.json ? read_document(request->arena, fetched.json, client) : fetched.problem;
    int64_t now = clock_seconds(authz->clock);
    if (!problem) {
        client->fetched_at = now;
        client->fresh_until = now + fetched.fresh_seconds;
        return save(authz, request, client);
    }

    /*
     * Only an invalid document, a 404 or a 410 shows that the client withdrew its document. An
     * outage or a firewall's page does not.
     */
    bool withdrawn = fetched.json || fetched.status == 404 || fetched.status == 410;
    bool uses_stale_copy = !withdrawn && client->fetched_at > now - STALE_SECONDS_MAX;
    if (tried && fetch_gate_may_log(authz->fetches, authz->log))
        log_warning(authz->log, "metadata document %s: %s%s%s", client->id,
                    fetched.no_route ? fetched.no_route : problem,
                    uses_stale_copy ? "; using the last good copy" : "",
                    fetched.no_route ? ". With no way out to the internet, " FETCH_CURE : "");
    if (uses_stale_copy)
        return OAUTH_OK;
    if (withdrawn && client->fetched_at &&
        store_withdraw_document(authz->store, client->id) != STORE_OK)
        return oauth_store_unavailable();
    if (fetched.no_route)
        problem = arena_format(request->arena, "%s. Its administrator can " FETCH_CURE, problem);
    return tried ? refuse(request->arena, client->id, problem) : temporarily_unavailable(problem);
}

struct oauth_error cimd_update(struct authz *authz, const struct http_request *request,
                               struct http_response *response, const char *client_id)
{
    const char *host = NULL;
    const char *problem = cimd_url_problem(request->arena, client_id, &host);
    if (problem)
        return refuse(request->arena, client_id, problem);

    int64_t now = clock_seconds(authz->clock);
    struct stored_client client = {.id = client_id, .kind = CLIENT_CIMD, .created_at = now};
    if (store_is_unavailable(store_find_client(authz->store, request->arena, client_id, &client)))
        return oauth_store_unavailable();
    client.network = address_network(request->arena, &request->peer);
    if (client.disabled)
        return invalid_client("the client is disabled");
    const json_t *pinned = json_object_get(request->policy->cimd.pinned, client_id);
    if (pinned)
        return use_pinned(authz, request, pinned, &client);
    if (!registration_policy_allows_fetch(request->policy, host))
        return refuse(request->arena, client_id, "this server takes none from that host");
    if (client.fetched_at <= now && now < client.fresh_until)
        return OAUTH_OK;
    if (http_move_to_lane(request, response, LANE_OUTBOUND))
        return temporarily_unavailable("the metadata document has yet to be fetched");
    return fetch_document(authz, request, &client);
}
