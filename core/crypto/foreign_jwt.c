#include "core/crypto/foreign_jwt.h"

#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/base/memory.h"
#include "core/crypto/jwk.h"
#include "core/crypto/signature.h"

#include <jwt.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>

/* How far the signer's clock may run ahead of ours. */
#define CLOCK_LEEWAY_SECONDS 60

/* libjwt 1 and 2 decode each part of a token on the stack, with alloca(). */
#define LIBJWT_TOKEN_BYTES_MAX 65536

static struct slice decode_part(struct arena *arena, struct slice part)
{
    struct buffer bytes = {0};
    struct slice decoded = SLICE_ABSENT;
    if (base64url_decode(&bytes, part))
        decoded = arena_slice(arena, buffer_slice(&bytes));
    buffer_free(&bytes);
    return decoded;
}

static const json_t *decode_object(struct arena *arena, struct slice part)
{
    struct slice text = decode_part(arena, part);
    if (!text.data)
        return NULL;
    json_t *value =
        arena_json(arena, json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, NULL));
    return json_is_object(value) ? value : NULL;
}

bool foreign_jwt_parse(struct arena *arena, const char *text, struct foreign_jwt *jwt)
{
    struct slice rest = slice_of(text);
    struct slice header;
    struct slice claims;
    struct slice signature;
    if (!slice_next(&rest, '.', &header) || !slice_next(&rest, '.', &claims) ||
        !slice_next(&rest, '.', &signature) || rest.data)
        return false;
    *jwt = (struct foreign_jwt){
        .text = text,
        .header = decode_object(arena, header),
        .claims = decode_object(arena, claims),
        .signed_part = {text, header.length + 1 + claims.length},
        .signature = decode_part(arena, signature),
    };
    jwt->algorithm = jws_algorithm_named(json_member_text(jwt->header, "alg"));
    return jwt->header && jwt->claims && jwt->signature.data;
}

const char *foreign_jwt_text(const struct foreign_jwt *jwt, const char *claim)
{
    return json_member_text(jwt->claims, claim);
}

/* RFC 7515 §4.1.9: a media type, whose "application/" may be left out. */
bool foreign_jwt_has_type(const struct foreign_jwt *jwt, const char *type)
{
    struct slice given = slice_of(json_member_text(jwt->header, "typ"));
    size_t prefix = SLICE("application/").length;
    if (!given.data || !type)
        return false;
    if (slice_is_caseless(slice_first(given, prefix), "application/"))
        given = slice_after(given, prefix);
    return slice_is_caseless(given, type);
}

static const char *header_problem(const struct foreign_jwt *jwt, const char *type)
{
    if (!jwt->algorithm)
        return "its alg must be that of a public key, such as RS256, PS256, ES256 or EdDSA";
    if (json_object_get(jwt->header, "crit"))
        return "it needs a JWS extension (crit)";
    if (json_object_get(jwt->header, "typ") && !foreign_jwt_has_type(jwt, "JWT") &&
        !foreign_jwt_has_type(jwt, type))
        return "its typ says that it is another kind of token";
    return NULL;
}

static const char *audience_problem(const json_t *audience,
                                    const struct foreign_expectation *expected)
{
    size_t count = json_is_array(audience) ? json_array_size(audience) : 1;
    size_t ours = 0;
    for (size_t i = 0; i < count; i++) {
        const char *name =
            json_string_value(json_is_array(audience) ? json_array_get(audience, i) : audience);
        ours += name && strings_contain(expected->audiences, name);
    }
    if (expected->allows_other_audiences)
        return ours > 0 ? NULL : "its aud does not name this server";
    return ours > 0 && ours == count ? NULL : "its aud must name this server and no other";
}

static bool is_absent_or_past(const json_t *time, int64_t now)
{
    return !time || (json_is_number(time) &&
                     json_number_value(time) <= (double)(now + CLOCK_LEEWAY_SECONDS));
}

static const char *claims_problem(const json_t *claims, const struct foreign_expectation *expected)
{
    const json_t *expiry = json_object_get(claims, "exp");
    if (!text_equal(json_member_text(claims, "iss"), expected->issuer))
        return "its iss is wrong";
    const char *problem = audience_problem(json_object_get(claims, "aud"), expected);
    if (problem)
        return problem;
    if (!json_is_number(expiry))
        return "it has no exp";
    if (json_number_value(expiry) < (double)(expected->now + 1))
        return "it has expired";
    if (json_number_value(expiry) >
        (double)(expected->now + expected->longest_life + CLOCK_LEEWAY_SECONDS))
        return "its exp is too far ahead";
    if (!is_absent_or_past(json_object_get(claims, "nbf"), expected->now) ||
        !is_absent_or_past(json_object_get(claims, "iat"), expected->now))
        return "it is not valid yet";
    return NULL;
}

#ifdef HAVE_LIBJWT_3
/* libjwt 3 takes the key as a JWK. A leeway of -1 turns off its own check of that claim. */
static bool libjwt_verifies(const char *text, jwt_alg_t algorithm, const json_t *jwk, EVP_PKEY *key)
{
    (void)key;
    char *json = memory_check(json_dumps(jwk, JSON_COMPACT));
    jwk_set_t *set = memory_check(jwks_create(json));
    const jwk_item_t *item = jwks_item_get(set, 0);
    jwt_checker_t *checker = memory_check(jwt_checker_new());
    jwt_checker_time_leeway(checker, JWT_CLAIM_EXP, -1);
    jwt_checker_time_leeway(checker, JWT_CLAIM_NBF, -1);
    bool valid = item && !jwks_item_error(item) &&
                 jwt_checker_setkey(checker, algorithm, item) == 0 &&
                 jwt_checker_verify(checker, text) == 0;
    jwt_checker_free(checker);
    jwks_free(set);
    free(json);
    return valid;
}
#else
/* libjwt 1 and 2 take the key as PEM, and use whichever algorithm the token names. */
static bool libjwt_verifies(const char *text, jwt_alg_t algorithm, const json_t *jwk, EVP_PKEY *key)
{
    (void)jwk;
    BIO *memory = memory_check(BIO_new(BIO_s_mem()));
    char *pem = NULL;
    long length = PEM_write_bio_PUBKEY(memory, key) == 1 ? BIO_get_mem_data(memory, &pem) : 0;
    jwt_t *decoded = NULL;
    bool valid = length > 0 &&
                 jwt_decode(&decoded, text, (const unsigned char *)pem, (int)length) == 0 &&
                 jwt_get_alg(decoded) == algorithm;
    jwt_free(decoded);
    BIO_free(memory);
    return valid;
}
#endif

/* Its versions differ on PSS and EdDSA, and some refuse a "typ" other than "JWT". */
static bool suits_libjwt(const struct foreign_jwt *jwt)
{
    const char *type = json_member_text(jwt->header, "typ");
    enum jws_scheme scheme = jwt->algorithm->scheme;
    return (scheme == JWS_PKCS1 || scheme == JWS_ECDSA) && (!type || text_equal(type, "JWT")) &&
           jwt->signed_part.length + jwt->signature.length <= LIBJWT_TOKEN_BYTES_MAX;
}

static bool is_signed_by(struct arena *arena, const struct foreign_jwt *jwt, const json_t *jwk)
{
    if (!jwk_allows(jwk, jwt->algorithm))
        return false;
    EVP_PKEY *key = jwk_import(arena, jwk);
    if (!key || jwt->signature.length == 0)
        return false;
    if (!suits_libjwt(jwt))
        return signature_verify(jwt->algorithm, key, jwt->signed_part, jwt->signature);
    bool valid = libjwt_verifies(jwt->text, jwt_str_alg(jwt->algorithm->name), jwk, key);
    ERR_clear_error();
    return valid;
}

/* Keys come from the set alone: "jwk", "jku", "x5u" and "x5c" in the header are never read. */
static enum foreign_outcome check_signature(struct arena *arena, const struct foreign_jwt *jwt,
                                            const json_t *set)
{
    const json_t *keys = json_object_get(set, "keys");
    const char *named = json_member_text(jwt->header, "kid");
    enum foreign_outcome outcome = FOREIGN_UNKNOWN_KEY;
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *jwk = json_array_get(keys, i);
        const char *id = json_member_text(jwk, "kid");
        if (named && id && !text_equal(named, id))
            continue;
        if (is_signed_by(arena, jwt, jwk))
            return FOREIGN_VERIFIED;
        if (named && id)
            outcome = FOREIGN_BAD_SIGNATURE;
    }
    return outcome;
}

struct foreign_verdict foreign_jwt_verify(struct arena *arena, const struct foreign_jwt *jwt,
                                          const json_t *keys,
                                          const struct foreign_expectation *expected)
{
    struct foreign_verdict verdict = {FOREIGN_REFUSED, header_problem(jwt, expected->type), 0};
    if (!verdict.problem)
        verdict.problem = claims_problem(jwt->claims, expected);
    if (verdict.problem)
        return verdict;

    verdict.outcome = check_signature(arena, jwt, keys);
    if (verdict.outcome == FOREIGN_VERIFIED)
        verdict.expires_at = (int64_t)json_number_value(json_object_get(jwt->claims, "exp"));
    else if (verdict.outcome == FOREIGN_BAD_SIGNATURE)
        verdict.problem = "its signature is wrong";
    else
        verdict.problem = "none of its issuer's keys signed it";
    return verdict;
}
