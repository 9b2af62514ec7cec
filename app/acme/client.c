#include "app/acme/client.h"

#include "app/acme/cure.h"
#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/base/memory.h"
#include "core/crypto/jwk.h"
#include "core/crypto/signature.h"

#include <curl/curl.h>
#include <string.h>

#define ERROR_PREFIX "urn:ietf:params:acme:error:"
#define TIMEOUT_MS 30000
#define NONCE_TRIES 20
#define NONCE_BYTES_MAX 1024
#define QUOTED_BYTES_MAX 600
#define RATE_LIMIT_SECONDS 3600 /* if the authority does not say how long */

enum header {
    REPLAY_NONCE,
    LOCATION,
    RETRY_AFTER,
    DATE,
};

static const char *const header_names[] = {"Replay-Nonce", "Location", "Retry-After", "Date"};

bool acme_client_fail(struct acme_client *client, const char *reason, const char *cure)
{
    client->failure = (struct acme_failure){reason, cure, 0};
    return false;
}

/* The name of an error that ACME defines, or "". */
static const char *type_of(const json_t *problem)
{
    const char *type = json_member_text(problem, "type");
    return slice_starts_with(slice_of(type), ERROR_PREFIX) ? type + strlen(ERROR_PREFIX) : "";
}

static const char *append_detail(struct arena *arena, const char *text, const char *detail)
{
    if (!detail)
        return text;
    return arena_format(arena, "%s: %s", text, text_visible(arena, detail, QUOTED_BYTES_MAX));
}

/* With one name in an order, the first subproblem (§6.7.1) is the most exact. */
bool acme_client_fail_with_problem(struct acme_client *client, const char *what,
                                   const json_t *problem)
{
    struct arena *arena = client->arena;
    const json_t *subproblem = json_array_get(json_object_get(problem, "subproblems"), 0);
    const char *type = type_of(*type_of(subproblem) ? subproblem : problem);
    const char *reason = *type ? arena_format(arena, "%s (%.40s)", what, type) : what;
    reason = append_detail(arena, reason, json_member_text(problem, "detail"));
    reason = append_detail(arena, reason, json_member_text(subproblem, "detail"));
    if (text_equal(type, "userActionRequired"))
        reason = append_detail(arena, reason, json_member_text(problem, "instance"));
    return acme_client_fail(client, reason, acme_cure_for(type));
}

static int64_t read_date(const struct acme_client *client, const char *value)
{
    int64_t date = value ? curl_getdate(value, NULL) : -1;
    return date < 0 ? clock_seconds(client->clock) : date;
}

/* RFC 9110 §10.2.3. A date is read against the authority's own clock. */
static int64_t read_retry_after(const char *value, int64_t authority_time)
{
    int64_t seconds = 0;
    if (value && !slice_to_integer(slice_of(value), &seconds))
        seconds = curl_getdate(value, NULL) - authority_time;
    if (seconds < 0)
        return 0;
    return seconds < ACME_RETRY_AFTER_MAX_SECONDS ? seconds : ACME_RETRY_AFTER_MAX_SECONDS;
}

/* §6.5.1: a client ignores a value that is not base64url. */
static void keep_nonce(struct acme_client *client, const char *nonce)
{
    if (nonce && strlen(nonce) <= NONCE_BYTES_MAX && base64url_is_text(nonce))
        client->nonce = nonce;
}

static bool fail_without_response(struct acme_client *client, const char *url,
                                  const struct fetched *fetched)
{
    const char *why = fetched->no_route ? fetched->no_route : fetched->problem;
    return acme_client_fail(client,
                            arena_format(client->arena, "no answer from %.200s: %s", url, why),
                            fetched->no_route ? ACME_CURE_UNREACHED : ACME_CURE_NO_ANSWER);
}

/* Sets `response` on an error status too. */
static bool exchange(struct acme_client *client, struct fetch_request request,
                     struct acme_response *response)
{
    struct arena *arena = client->arena;
    *response = (struct acme_response){0};
    if (!slice_starts_with(slice_of(request.url), "https://"))
        return acme_client_fail(client,
                                "the authority's answer lacks an https URL that it must have",
                                ACME_CURE_NOT_ACME);
    request.outbound = &client->outbound;
    request.is_trusted_host = true;
    request.wanted_headers = (struct strings){header_names, COUNT_OF(header_names)};
    request.timeout_ms = TIMEOUT_MS;
    request.cancelled = client->cancelled;
    struct fetched fetched = fetch_json(arena, &request);
    if (!fetched.status)
        return fail_without_response(client, request.url, &fetched);

    keep_nonce(client, fetched.headers[REPLAY_NONCE]);
    client->authority_time = read_date(client, fetched.headers[DATE]);
    json_t *json = arena_json(arena, json_loadb(fetched.body.data, fetched.body.length, 0, NULL));
    *response = (struct acme_response){
        .json = json_is_object(json) ? json : NULL,
        .body = fetched.body,
        .location = fetched.headers[LOCATION],
        .retry_after = read_retry_after(fetched.headers[RETRY_AFTER], client->authority_time),
    };
    if (fetched.status / 100 == 2)
        return true;
    const char *what = arena_format(arena, "the authority answered HTTP %ld", fetched.status);
    acme_client_fail_with_problem(client, what, response->json);
    if (fetched.status < 500 && fetched.status != 429 && !*type_of(json))
        client->failure.cure = ACME_CURE_NOT_ACME;
    client->failure.retry_after = response->retry_after;
    if (!fetched.headers[RETRY_AFTER] && text_equal(type_of(json), "rateLimited"))
        client->failure.retry_after = RATE_LIMIT_SECONDS;
    return false;
}

const json_t *acme_client_read_directory(struct acme_client *client)
{
    struct acme_response response;
    if (!exchange(client, (struct fetch_request){.url = client->settings->directory}, &response))
        return NULL;
    if ((client->new_nonce_url = json_member_text(response.json, "newNonce")))
        return response.json;
    acme_client_fail(client, "the answer is not an ACME directory", ACME_CURE_NOT_ACME);
    return NULL;
}

static void release_signer(void *signer)
{
    EVP_PKEY_CTX_free(signer);
}

bool acme_client_use_key(struct acme_client *client, EVP_PKEY *account_key)
{
    const json_t *jwk = jwk_export(client->arena, account_key);
    if (!jwk || !(client->signer = signature_prepare(account_key)))
        return false;
    arena_defer(client->arena, release_signer, client->signer);
    client->thumbprint = json_member_text(jwk, "kid");
    json_t *bare = json_pack("{ss ss ss ss}", "kty", "EC", "crv", "P-256", "x",
                             json_member_text(jwk, "x"), "y", json_member_text(jwk, "y"));
    client->jwk = arena_json(client->arena, bare);
    return true;
}

/* §6.2: a JWS in the flattened JSON serialization. NULL if a URL is not UTF-8, or OpenSSL fails. */
static const char *sign(struct acme_client *client, const char *url, const json_t *payload)
{
    struct arena *arena = client->arena;
    json_t *header = arena_json(
        arena, json_pack("{ss ss ss}", "alg", "ES256", "nonce", client->nonce, "url", url));
    client->nonce = NULL;
    if (client->account_url ? json_object_set_new(header, "kid", json_string(client->account_url))
                            : json_object_set(header, "jwk", client->jwk))
        return NULL;
    const char *protected = base64url_text(arena, slice_of(json_text(arena, header, JSON_COMPACT)));
    const char *content =
        base64url_text(arena, slice_of(payload ? json_text(arena, payload, JSON_COMPACT) : ""));
    struct buffer compact = {0};
    buffer_append_text(&compact, arena_format(arena, "%s.%s", protected, content));
    size_t signature_at = compact.length + 1;
    json_t *jws = NULL;
    if (signature_append(client->signer, &compact))
        jws = json_pack("{ss ss ss}", "protected", protected, "payload", content, "signature",
                        buffer_text(&compact) + signature_at);
    buffer_free(&compact);
    return jws ? json_text(arena, arena_json(arena, jws), JSON_COMPACT) : NULL;
}

/* §7.2 */
static bool fetch_nonce(struct acme_client *client)
{
    struct acme_response response;
    const struct fetch_request request = {.url = client->new_nonce_url, .is_head = true};
    return exchange(client, request, &response) &&
           (client->nonce ||
            acme_client_fail(client, "the authority gave no nonce", ACME_CURE_NOT_ACME));
}

/* §6.5: after badNonce, the request is repeated with the nonce of that error. */
bool acme_client_post(struct acme_client *client, const char *url, const json_t *payload,
                      const char *accept, struct acme_response *response)
{
    struct fetch_request request = {
        .url = url, .content_type = "application/jose+json", .accept = accept};
    for (int tries = 1;; tries++) {
        if (!client->nonce && !fetch_nonce(client))
            return false;
        if (!(request.form = sign(client, url, payload)))
            return acme_client_fail(client, "the authority's answer lacks a URL that it must have",
                                    ACME_CURE_NOT_ACME);
        if (exchange(client, request, response))
            return true;
        if (tries == NONCE_TRIES || !text_equal(type_of(response->json), "badNonce"))
            return false;
    }
}
