#include "authz/client/assertion.h"

#include "core/base/json.h"
#include "core/crypto/jwk.h"
#include "core/policy/issuer.h"
#include "store/oauth/assertions.h"
#include "store/oauth/issuer_keys.h"

#include <stdlib.h>

/* Many issuers forbid caching outright; and a withdrawn key must not be trusted for long. */
#define FRESH_SECONDS_MIN 60
#define FRESH_SECONDS_MAX 3600

/* How long the last keys serve while their issuer cannot be reached. */
#define STALE_SECONDS_MAX 86400

/* Anyone can make up a "kid". After this many fetches that verified nothing, fetches are paced. */
#define FREE_MISSES 5
#define MISS_PAUSE_SECONDS 10

bool assertion_is_expected(const struct client_request *request)
{
    return text_equal(request->http->path, "/token") &&
           text_equal(form_value(&request->form, "grant_type"), JWT_BEARER_GRANT);
}

struct oauth_error assertion_refused(const struct client_request *request, const char *problem)
{
    return invalid_grant(arena_format(request->arena, "the assertion is refused: %s", problem));
}

/* A token that was read from a file often keeps the file's last newline. */
struct oauth_error assertion_read(const struct client_request *request, struct foreign_jwt *jwt)
{
    const char *sent = form_value(&request->form, "assertion");
    if (!sent)
        return invalid_request("assertion is missing");
    const char *text = arena_text(request->arena, slice_trim(slice_of(sent)));
    return foreign_jwt_parse(request->arena, text, jwt)
               ? OAUTH_OK
               : assertion_refused(request, "it is not a signed JWT");
}

struct verification {
    const struct client_request *request;
    const struct foreign_jwt *jwt;
    const struct key_source *source;
    const struct foreign_expectation *expected;
    struct issuer_keys cached;
    struct foreign_verdict verdict;
};

/* The token must spell the issuer as its metadata does. Until that is known, there are no keys. */
static void verify_with_cache(struct verification *check)
{
    struct arena *arena = check->request->arena;
    const struct issuer_keys *cached = &check->cached;
    struct foreign_expectation expected = *check->expected;
    const char *claimed = foreign_jwt_text(check->jwt, "iss");
    bool is_usable = cached->keys && check->request->now < cached->fresh_until + STALE_SECONDS_MAX;
    if (cached->issuer)
        expected.issuer = cached->issuer;
    else if (!cached->keys && issuer_is_same(claimed, expected.issuer))
        expected.issuer = claimed;
    const json_t *keys = is_usable ? arena_json(arena, json_loads(cached->keys, 0, NULL)) : NULL;
    check->verdict = foreign_jwt_verify(arena, check->jwt, keys, &expected);
}

static bool wants_fetch(const struct verification *check)
{
    const struct issuer_keys *cached = &check->cached;
    int64_t now = check->request->now;
    if (!check->source->may_fetch || check->verdict.outcome == FOREIGN_REFUSED)
        return false;
    if (cached->tried_at > now + MISS_PAUSE_SECONDS) /* the clock was put back */
        return true;
    if (cached->misses >= FREE_MISSES && now < cached->tried_at + MISS_PAUSE_SECONDS)
        return false;
    return check->verdict.outcome != FOREIGN_VERIFIED || cached->fresh_until <= now;
}

/* False if too many fetches wait on that host already. */
static bool get(const struct verification *check, const char *url, struct fetched *fetched)
{
    const struct client_request *request = check->request;
    struct outbound_settings outbound = request->policy->outbound;
    outbound.ca_file = check->source->ca_file;
    struct fetch_request fetch = {.url = url, .outbound = &outbound, .is_trusted_host = true};
    return fetch_gate_send(request->authz->fetches, request->http, &fetch, fetched);
}

/* A workload's issuer publishes little more than these two members. */
static const char *read_metadata(struct verification *check, const json_t *metadata,
                                 const char **keys_uri)
{
    const char *issuer = json_member_text(metadata, "issuer");
    *keys_uri = json_member_text(metadata, "jwks_uri");
    if (!issuer_is_same(issuer, check->expected->issuer))
        return "its metadata is for another issuer";
    if (!issuer_may_name(check->request->arena, issuer, *keys_uri))
        return "its jwks_uri is missing or is not https";
    check->cached.issuer = issuer;
    return NULL;
}

/* A set with no usable key means that the issuer withdrew its last one. */
static const char *read_keys(struct verification *check, const struct fetched *fetched)
{
    struct arena *arena = check->request->arena;
    json_t *keys = NULL;
    const char *problem = jwk_set_accept(arena, fetched->json, SIZE_MAX, &keys);
    char *text = problem ? NULL : memory_check(json_dumps(keys, JSON_COMPACT));
    int64_t seconds =
        fetched->fresh_seconds < FRESH_SECONDS_MIN ? FRESH_SECONDS_MIN : fetched->fresh_seconds;
    check->cached.keys = arena_string(arena, text);
    check->cached.fresh_until =
        check->request->now + (seconds < FRESH_SECONDS_MAX ? seconds : FRESH_SECONDS_MAX);
    free(text);
    return problem;
}

/* Sets `cached.problem`. False if the issuer was not asked, which says nothing about it. */
static bool fetch_keys(struct verification *check)
{
    const char **problem = &check->cached.problem;
    const char *keys_uri = check->source->keys_uri;
    struct fetched fetched;
    bool was_asked = true;
    *problem = NULL;
    if (!keys_uri) {
        was_asked = get(check, check->cached.url, &fetched);
        *problem = fetched.json ? read_metadata(check, fetched.json, &keys_uri) : fetched.problem;
    }
    if (!*problem) {
        was_asked = get(check, keys_uri, &fetched);
        *problem = fetched.json ? read_keys(check, &fetched) : fetched.problem;
    }
    return was_asked;
}

/* False if the result could not be saved. */
static bool verify_with_fetch(struct verification *check)
{
    struct authz *authz = check->request->authz;
    struct issuer_keys *cached = &check->cached;
    if (!fetch_keys(check))
        return true;
    if (cached->problem && fetch_gate_may_log(authz->fetches, authz->log))
        log_warning(authz->log, "the keys of %s: %s", check->expected->issuer, cached->problem);
    verify_with_cache(check);
    bool has_verified = !cached->problem && check->verdict.outcome == FOREIGN_VERIFIED;
    cached->misses = has_verified ? 0 : cached->misses + 1;
    cached->tried_at = clock_seconds(authz->clock);
    return store_save_issuer_keys(authz->store, cached) == STORE_OK;
}

static struct oauth_error verify_by_url(struct verification *check)
{
    const struct client_request *request = check->request;
    struct issuer_keys *cached = &check->cached;
    cached->url = check->source->keys_uri
                      ? check->source->keys_uri
                      : issuer_metadata_url(request->arena, check->expected->issuer);
    if (store_is_unavailable(store_find_issuer_keys(request->authz->store, request->arena, cached)))
        return oauth_store_unavailable();
    verify_with_cache(check);
    if (wants_fetch(check)) {
        if (http_move_to_lane(request->http, request->response, LANE_OUTBOUND))
            return temporarily_unavailable("the issuer's keys have yet to be fetched");
        if (!verify_with_fetch(check))
            return oauth_store_unavailable();
    }
    if (check->verdict.outcome != FOREIGN_UNKNOWN_KEY || !cached->problem)
        return OAUTH_OK;
    return temporarily_unavailable(
        arena_format(request->arena, "the issuer's keys cannot be had: %s", cached->problem));
}

struct oauth_error assertion_verify(const struct client_request *request,
                                    const struct foreign_jwt *jwt, const struct key_source *source,
                                    struct foreign_expectation expected)
{
    struct verification check = {request, jwt, source, &expected,
                                 .verdict.outcome = FOREIGN_REFUSED};
    struct oauth_error error = OAUTH_OK;
    if (source->keys)
        check.verdict = foreign_jwt_verify(request->arena, jwt, source->keys, &expected);
    else
        error = verify_by_url(&check);
    if (error.code || check.verdict.outcome == FOREIGN_VERIFIED)
        return error;
    return assertion_refused(request, check.verdict.problem);
}

/*
 * Each subject has a limit of its own, so that none can use up another's. A token with no jti is
 * known by its signed part: anyone can make a second valid ECDSA signature out of the first.
 */
struct oauth_error assertion_spend(const struct client_request *request,
                                   const struct foreign_jwt *jwt, const char *advice)
{
    struct store *store = request->authz->store;
    const char *subject = arena_format(request->arena, "%s %s", foreign_jwt_text(jwt, "iss"),
                                       foreign_jwt_text(jwt, "sub"));
    const char *id = foreign_jwt_text(jwt, "jti");
    if (!id || !*id)
        id = arena_text(request->arena, jwt->signed_part);
    int64_t expires_at = (int64_t)json_number_value(json_object_get(jwt->claims, "exp"));
    enum store_result result = store_find_room_for_subject(store, subject);
    if (result == STORE_CONFLICT)
        return temporarily_unavailable("too many of this subject's assertions have yet to expire");
    if (result == STORE_OK)
        result = store_spend_assertion(store, subject, id, expires_at, NULL);
    if (result == STORE_CONFLICT)
        return assertion_refused(request,
                                 arena_format(request->arena, "it was used before; %s", advice));
    return result == STORE_OK ? OAUTH_OK : oauth_store_unavailable();
}
