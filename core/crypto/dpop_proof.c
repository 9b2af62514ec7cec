/* The numbered checks are those of RFC 9449 §4.3. */
#include "core/crypto/dpop_proof.h"

#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/base/url.h"
#include "core/crypto/jwk.h"
#include "core/crypto/signature.h"

#include <inttypes.h>
#include <string.h>

static const json_t *key_of(const struct foreign_jwt *jwt)
{
    return json_object_get(jwt->header, "jwk");
}

/* 4, 5 and 7. */
static const char *header_problem(const struct foreign_jwt *jwt)
{
    if (!text_equal(json_member_text(jwt->header, "typ"), "dpop+jwt"))
        return "its typ must be dpop+jwt";
    if (!jwt->algorithm)
        return "its alg must be one of dpop_signing_alg_values_supported";
    if (json_object_get(jwt->header, "crit"))
        return "it needs a JWS extension (crit)";
    if (jwk_is_private(key_of(jwt)))
        return "its jwk holds a private key";
    if (!jwk_allows(key_of(jwt), jwt->algorithm))
        return "its jwk is missing, or is no key for its alg";
    return NULL;
}

/* 9, after the normalization of RFC 3986 §6.2.2 and §6.2.3. */
static bool is_target(struct arena *arena, const char *htu, const struct dpop_expectation *expected)
{
    struct url url;
    if (!url_parse(arena, htu, &url) || url.has_userinfo)
        return false;
    const char *path = url_plain_path(arena, url.path);
    const char *target = path ? arena_format(arena, "%s%s", url_origin(arena, &url), path) : NULL;
    for (size_t i = 0; i < expected->bases.count; i++) {
        if (text_equal(target,
                       arena_format(arena, "%s%s", expected->bases.items[i], expected->path)))
            return true;
    }
    return false;
}

/* 3, 8, 9 and 12. */
static const char *request_problem(struct arena *arena, const struct foreign_jwt *jwt,
                                   const struct dpop_expectation *expected)
{
    const char *jti = foreign_jwt_text(jwt, "jti");
    if (!jti || !jti[0])
        return "it has no jti";
    if (!text_equal(foreign_jwt_text(jwt, "htm"), expected->method))
        return arena_format(arena, "its htm must be %s", expected->method);
    if (!is_target(arena, foreign_jwt_text(jwt, "htu"), expected))
        return arena_format(arena, "its htu must be %s%s", expected->bases.items[0],
                            expected->path);
    if (expected->token && !text_equal(foreign_jwt_text(jwt, "ath"),
                                       base64url_text(arena, digest_slice(expected->token))))
        return "its ath must be the hash of the access token";
    return NULL;
}

/* 11. A proof needs neither "exp" nor "nbf", but RFC 7519 §4.1 holds for one that has them. */
static const char *time_problem(struct arena *arena, const json_t *claims, int64_t now)
{
    const json_t *issued = json_object_get(claims, "iat");
    const json_t *expiry = json_object_get(claims, "exp");
    double latest = (double)(now + DPOP_PROOF_EARLY_SECONDS);
    if (!json_is_number(issued))
        return "it has no iat";
    if (json_number_value(issued) < (double)(now + 1 - DPOP_PROOF_SECONDS))
        return arena_format(arena, "its iat is too old; the time here is %" PRId64, now);
    if (json_number_value(issued) > latest ||
        json_number_value(json_object_get(claims, "nbf")) > latest)
        return arena_format(arena, "it is dated in the future; the time here is %" PRId64, now);
    if (expiry && json_number_value(expiry) <= (double)now)
        return "it has expired";
    return NULL;
}

const char *dpop_proof_read(struct arena *arena, const char *text,
                            const struct dpop_expectation *expected, struct dpop_proof *proof)
{
    struct foreign_jwt *jwt = &proof->jwt;
    if (strlen(text) > DPOP_PROOF_BYTES_MAX)
        return arena_format(arena, "it is longer than %d bytes", DPOP_PROOF_BYTES_MAX);
    if (!foreign_jwt_parse(arena, text, jwt))
        return "it is not a signed JWT";
    const char *problem = header_problem(jwt);
    if (problem || (problem = request_problem(arena, jwt, expected)) ||
        (problem = time_problem(arena, jwt->claims, expected->now)))
        return problem;
    proof->jkt = jwk_thumbprint(arena, key_of(jwt));
    if (!proof->jkt)
        return "its jwk is incomplete";
    proof->id = digest_of(
        slice_of(arena_format(arena, "proof %s %s", proof->jkt, foreign_jwt_text(jwt, "jti"))));
    proof->expires_at =
        (int64_t)json_number_value(json_object_get(jwt->claims, "iat")) + DPOP_PROOF_SECONDS;
    return NULL;
}

/* 6. */
const char *dpop_proof_verify(struct arena *arena, const struct dpop_proof *proof)
{
    const struct foreign_jwt *jwt = &proof->jwt;
    EVP_PKEY *key = jwk_import(arena, key_of(jwt));
    if (!key)
        return "its jwk is malformed, or is an RSA key outside 2048 to 8192 bits";
    if (!signature_verify(jwt->algorithm, key, jwt->signed_part, jwt->signature))
        return "its signature is wrong";
    return NULL;
}
