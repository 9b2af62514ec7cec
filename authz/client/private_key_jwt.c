#include "authz/client/private_key_jwt.h"

#include "core/crypto/jwk.h"
#include "store/oauth/assertions.h"

#include <stdlib.h>

#define ASSERTION_SECONDS_MAX 3600

/*
 * Anyone can make up a "kid". After this many fetches that verified nothing, further fetches are
 * rate-limited.
 */
#define FREE_MISSES 5
#define MISS_PAUSE_SECONDS 10

/* Clients differ on the audience: the issuer, the token endpoint or the endpoint being called. */
static struct foreign_verdict verify(const struct client_request *request,
                                     const struct foreign_jwt *assertion, const json_t *keys)
{
    const char *issuer = request->policy->issuer;
    const char *audiences[] = {issuer, arena_format(request->arena, "%s/", issuer),
                               arena_format(request->arena, "%s/token", issuer),
                               arena_format(request->arena, "%s%s", issuer, request->http->path)};
    struct foreign_expectation expected = {
        .issuer = request->client.id,
        .audiences = {audiences, COUNT_OF(audiences)},
        .type = "client-authentication+jwt",
        .now = request->now - clock_lead_seconds(request->authz->clock),
        .longest_life = ASSERTION_SECONDS_MAX,
    };
    return foreign_jwt_verify(request->arena, assertion, keys, &expected);
}

/*
 * A client discards its tokens if a refresh fails, so a refresh that verifies with the cached keys
 * never waits for a fetch.
 */
static bool wants_newer_keys(const struct client_request *request, enum foreign_outcome outcome,
                             const struct client_keys *cached)
{
    bool is_refresh = text_equal(form_value(&request->form, "grant_type"), "refresh_token");
    if (outcome == FOREIGN_REFUSED || (outcome == FOREIGN_VERIFIED && is_refresh))
        return false;
    return outcome == FOREIGN_UNKNOWN_KEY || cached->fresh_until <= request->now ||
           cached->tried_at > request->now; /* the clock was put back */
}

static bool is_pausing(const struct client_keys *cached, int64_t now)
{
    return cached->misses >= FREE_MISSES && cached->tried_at <= now &&
           now < cached->tried_at + MISS_PAUSE_SECONDS;
}

/* Renews `verdict` with the keys that the client publishes now. Returns NULL, or why it cannot. */
static const char *verify_with_fetch(const struct client_request *request,
                                     const struct foreign_jwt *assertion,
                                     struct client_keys *cached, struct foreign_verdict *verdict)
{
    struct fetched fetched;
    if (!fetch_gate_get(request->authz->fetches, request->http, cached->uri, &fetched))
        return fetched.problem;
    json_t *keys = NULL;
    const char *problem =
        fetched.json ? jwk_set_accept(request->arena, fetched.json, JWK_CLIENT_KEYS_MAX, &keys)
                     : fetched.problem;
    if (problem && fetch_gate_may_log(request->authz->fetches, request->authz->log))
        log_warning(request->authz->log, "jwks_uri %s: %s", cached->uri,
                    fetched.no_route ? fetched.no_route : problem);

    /* A set with no usable key, or none at all, means that the client withdrew its last key. */
    bool answered = fetched.json || fetched.status == 404 || fetched.status == 410;
    cached->keys = NULL;
    if (answered) {
        char *text = keys ? json_dumps(keys, JSON_COMPACT) : NULL;
        cached->keys = text ? arena_string(request->arena, text) : "{}";
        cached->fresh_until = request->now + fetched.fresh_seconds;
        free(text);
        *verdict = verify(request, assertion, keys);
    }
    if (answered && problem)
        verdict->problem = arena_format(request->arena, "its jwks_uri is unusable: %s", problem);
    cached->misses = answered && verdict->outcome == FOREIGN_VERIFIED ? 0 : cached->misses + 1;
    cached->tried_at = request->now;
    store_save_client_keys(request->authz->store, cached,
                           request->policy->limits.unused_registrations);
    return answered ? NULL : problem;
}

static struct oauth_error verify_by_uri(const struct client_request *request,
                                        const struct foreign_jwt *assertion,
                                        struct foreign_verdict *verdict)
{
    struct client_keys cached = {.client_id = request->client.id, .uri = request->client.keys_uri};
    if (store_is_unavailable(
            store_find_client_keys(request->authz->store, request->arena, &cached)))
        return oauth_store_unavailable();
    bool had_keys = cached.keys != NULL;
    *verdict =
        verify(request, assertion,
               had_keys ? arena_json(request->arena, json_loads(cached.keys, 0, NULL)) : NULL);
    if (!wants_newer_keys(request, verdict->outcome, &cached))
        return OAUTH_OK;

    const char *problem = "it was tried a moment ago";
    if (!is_pausing(&cached, request->now)) {
        if (http_move_to_lane(request->http, request->response, LANE_OUTBOUND))
            return temporarily_unavailable("the client's keys have yet to be fetched");
        problem = verify_with_fetch(request, assertion, &cached, verdict);
    }
    if (!problem || verdict->outcome != FOREIGN_UNKNOWN_KEY)
        return OAUTH_OK;
    /* A client whose URI has worked may be in mid-rollover, and should try again. */
    problem = arena_format(request->arena, "the client's jwks_uri cannot be fetched: %s", problem);
    return had_keys ? temporarily_unavailable(problem) : invalid_client(problem);
}

static struct oauth_error spend(const struct client_request *request, const char *jti,
                                int64_t expires_at)
{
    struct store *store = request->authz->store;
    const char *network = address_network(request->arena, &request->http->peer);
    bool approved = false;
    enum store_result result =
        store_find_room_for_assertion(store, request->client.id, network, &approved);
    if (result == STORE_CONFLICT)
        return temporarily_unavailable("too many client assertions have yet to expire");
    if (result == STORE_OK)
        result = store_spend_assertion(store, request->client.id, jti, expires_at,
                                       approved ? NULL : network);
    if (result == STORE_CONFLICT)
        return invalid_client("client_assertion is refused: its jti was used before");
    return result == STORE_OK ? OAUTH_OK : oauth_store_unavailable();
}

struct oauth_error private_key_jwt_check(const struct client_request *request,
                                         const struct foreign_jwt *assertion)
{
    const struct client *client = &request->client;
    const char *jti = foreign_jwt_text(assertion, "jti");
    if (!client->keys && !client->keys_uri)
        return invalid_client("an assertion was sent, but this client has no keys");
    if (!text_equal(foreign_jwt_text(assertion, "sub"), client->id))
        return invalid_client("client_assertion is refused: its sub is not the client_id");
    if (!jti || !jti[0])
        return invalid_client("client_assertion is refused: it has no jti");

    struct foreign_verdict verdict = {FOREIGN_REFUSED, NULL, 0};
    struct oauth_error error = OAUTH_OK;
    if (client->keys)
        verdict = verify(request, assertion, client->keys);
    else
        error = verify_by_uri(request, assertion, &verdict);
    if (error.code)
        return error;
    if (verdict.outcome != FOREIGN_VERIFIED)
        return invalid_client(
            arena_format(request->arena, "client_assertion is refused: %s", verdict.problem));
    return spend(request, jti, verdict.expires_at + clock_lead_seconds(request->authz->clock));
}
