#include "web/dpop.h"

#include "core/base/encoding.h"
#include "web/method.h"

#include <inttypes.h>

/* A nonce is given out for one such period, and is accepted during the next as well. */
#define NONCE_SECONDS 300

/*
 * A nonce is a MAC of the time, so nobody can predict it and nothing is stored. All endpoints share
 * it, because they share an origin, and clients keep one nonce for each origin.
 */
static const char *nonce_at(const struct dpop_request *request, int64_t time)
{
    struct arena *arena = request->http->arena;
    const char *period = arena_format(arena, "%" PRId64, time / NONCE_SECONDS);
    struct digest mac = sealer_mac(request->sealer, "DPoP nonce", slice_of(period));
    return base64url_text(arena, digest_slice(&mac));
}

/* §4.3, 1. NULL unless there is exactly one, since a proxy may have joined two with a comma. */
static const char *only_proof(const struct http_request *request, struct arena *arena)
{
    struct http_list list = http_list_of(request, "DPoP", ',');
    struct slice first;
    struct slice second;
    bool is_alone = http_list_next(&list, &first) && !http_list_next(&list, &second);
    return is_alone ? arena_text(arena, first) : NULL;
}

const char *dpop_access_token(const struct http_request *request)
{
    const char *token = http_credentials(request, "Bearer");
    return token ? token : http_credentials(request, "DPoP");
}

struct http_problem dpop_refusal(struct arena *arena, const char *reason)
{
    if (!reason)
        return (struct http_problem){0};
    return (struct http_problem){"invalid_dpop_proof",
                                 arena_format(arena, "the DPoP proof is refused: %s", reason)};
}

struct http_problem dpop_read(const struct dpop_request *request, struct http_response *response,
                              struct arena *arena, struct dpop_proof *proof)
{
    const struct http_request *http = request->http;
    int64_t lead = clock_lead_seconds(request->clock);
    int64_t now = clock_seconds(request->clock) - lead;
    const char *nonce = http->policy->dpop_nonce ? nonce_at(request, now) : NULL;
    if (nonce)
        http_add_header(response, "DPoP-Nonce", nonce);

    const char *text = only_proof(http, arena);
    if (!text)
        return dpop_refusal(arena, "the request must have exactly one DPoP header");
    const char *bases[] = {http->policy->issuer, http->base_url};
    struct dpop_expectation expected = {
        .method = method_names(arena, http->method),
        .bases = {bases, COUNT_OF(bases)},
        .path = http->path,
        .token = request->token,
        .now = now,
    };
    const char *reason = dpop_proof_read(arena, text, &expected, proof);
    proof->expires_at += lead;
    if (reason || !nonce)
        return dpop_refusal(arena, reason);

    const char *given = foreign_jwt_text(&proof->jwt, "nonce");
    if (secret_equal(given, nonce) || secret_equal(given, nonce_at(request, now - NONCE_SECONDS)))
        return (struct http_problem){0};
    return (struct http_problem){"use_dpop_nonce",
                                 "the DPoP proof must have the nonce in the DPoP-Nonce header"};
}

bool dpop_asks_for_nonce(const char *code)
{
    return text_equal(code, "use_dpop_nonce");
}
