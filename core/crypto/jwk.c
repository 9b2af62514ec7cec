#include "core/crypto/jwk.h"

#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/crypto/digest.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <stdlib.h>
#include <string.h>

#define P256_COORDINATE_BYTES 32
#define RSA_BITS_MIN 2048 /* RFC 7518 §3.3 */

/* These limits bound the work of verifying one token. */
#define RSA_BITS_MAX 8192
#define EXPONENT_BITS_MAX 64

static bool may_verify(const json_t *jwk)
{
    const char *use = json_member_text(jwk, "use"); /* a SPIFFE bundle says "jwt-svid" */
    if (json_object_get(jwk, "use") && !text_equal(use, "sig") && !text_equal(use, "jwt-svid"))
        return false;
    const json_t *operations = json_object_get(jwk, "key_ops");
    for (size_t i = 0; i < json_array_size(operations); i++) {
        if (text_equal(json_string_value(json_array_get(operations, i)), "verify"))
            return true;
    }
    return !operations;
}

bool jwk_allows(const json_t *jwk, const struct jws_algorithm *algorithm)
{
    if (json_object_get(jwk, "alg") && !text_equal(json_member_text(jwk, "alg"), algorithm->name))
        return false;
    if (algorithm->curve && !text_equal(json_member_text(jwk, "crv"), algorithm->curve))
        return false;
    return text_equal(json_member_text(jwk, "kty"), algorithm->key_type) && may_verify(jwk);
}

static const struct jws_algorithm *first_allowed_algorithm(const json_t *jwk)
{
    for (size_t i = 0;; i++) {
        const struct jws_algorithm *algorithm = jws_algorithm_at(i);
        if (!algorithm || jwk_allows(jwk, algorithm))
            return algorithm;
    }
}

/* RFC 7518 §2, Base64urlUInt. NULL if it is missing or malformed. */
static BIGNUM *read_number(const json_t *jwk, const char *name)
{
    struct buffer bytes = {.limit = RSA_BITS_MAX / 8 + 1};
    const char *text = json_member_text(jwk, name);
    BIGNUM *number = NULL;
    if (text && base64url_decode(&bytes, slice_of(text)) && !bytes.overflowed && bytes.length)
        number = BN_bin2bn((const unsigned char *)bytes.data, (int)bytes.length, NULL);
    buffer_free(&bytes);
    return number;
}

static EVP_PKEY *key_from(const char *type, OSSL_PARAM_BLD *builder)
{
    EVP_PKEY *key = NULL;
    OSSL_PARAM *parameters = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    if (parameters && context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    return key;
}

/* With an exponent of 1, anyone could sign. */
bool jwk_rsa_is_acceptable(const BIGNUM *modulus, const BIGNUM *exponent)
{
    return BN_num_bits(modulus) >= RSA_BITS_MIN && BN_num_bits(modulus) <= RSA_BITS_MAX &&
           BN_is_odd(exponent) && !BN_is_one(exponent) &&
           BN_num_bits(exponent) <= EXPONENT_BITS_MAX;
}

static EVP_PKEY *import_rsa(const json_t *jwk, OSSL_PARAM_BLD *builder)
{
    BIGNUM *modulus = read_number(jwk, "n");
    BIGNUM *exponent = read_number(jwk, "e");
    EVP_PKEY *key = NULL;
    if (modulus && exponent && jwk_rsa_is_acceptable(modulus, exponent) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent))
        key = key_from("RSA", builder);
    BN_free(modulus);
    BN_free(exponent);
    return key;
}

/* OpenSSL refuses a point that is not on the curve. */
static EVP_PKEY *import_ec(struct arena *arena, const json_t *jwk,
                           const struct jws_algorithm *algorithm, OSSL_PARAM_BLD *builder)
{
    int width = algorithm->number_bytes;
    size_t length = 1 + 2 * (size_t)width;
    unsigned char *point = arena_new(arena, length);
    point[0] = 0x04; /* SEC 1 §2.3.3, uncompressed */
    BIGNUM *x = read_number(jwk, "x");
    BIGNUM *y = read_number(jwk, "y");
    EVP_PKEY *key = NULL;
    if (x && y && BN_bn2binpad(x, point + 1, width) > 0 &&
        BN_bn2binpad(y, point + 1 + width, width) > 0 &&
        OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, algorithm->curve, 0) &&
        OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point, length))
        key = key_from("EC", builder);
    BN_free(x);
    BN_free(y);
    return key;
}

/* RFC 8037 §2: "x" is the key's bytes, and no number. OpenSSL refuses a wrong length. */
static EVP_PKEY *import_okp(const json_t *jwk, const struct jws_algorithm *algorithm,
                            OSSL_PARAM_BLD *builder)
{
    struct buffer x = {0};
    EVP_PKEY *key = NULL;
    if (base64url_decode(&x, slice_of(json_member_text(jwk, "x"))) && x.length &&
        OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, x.data, x.length))
        key = key_from(algorithm->curve, builder);
    buffer_free(&x);
    return key;
}

static void release_key(void *key)
{
    EVP_PKEY_free(key);
}

EVP_PKEY *jwk_import(struct arena *arena, const json_t *jwk)
{
    const struct jws_algorithm *algorithm = first_allowed_algorithm(jwk);
    if (!algorithm)
        return NULL;
    OSSL_PARAM_BLD *builder = memory_check(OSSL_PARAM_BLD_new());
    EVP_PKEY *key = algorithm->scheme == JWS_EDDSA   ? import_okp(jwk, algorithm, builder)
                    : algorithm->scheme == JWS_ECDSA ? import_ec(arena, jwk, algorithm, builder)
                                                     : import_rsa(jwk, builder);
    OSSL_PARAM_BLD_free(builder);
    ERR_clear_error();
    if (key)
        arena_defer(arena, release_key, key);
    return key;
}

const char *jwk_thumbprint(struct arena *arena, const json_t *jwk)
{
    const char *type = json_member_text(jwk, "kty");
    const char *required = text_equal(type, "RSA")  ? "e kty n"
                           : text_equal(type, "EC") ? "crv kty x y"
                                                    : "crv kty x";
    struct strings names = strings_split(arena, required);
    json_t *members = arena_json(arena, json_object());
    for (size_t i = 0; i < names.count; i++) {
        const char *value = json_member_text(jwk, names.items[i]);
        if (!value)
            return NULL;
        json_object_set_new(members, names.items[i], json_string(value));
    }
    char *canonical = memory_check(json_dumps(members, JSON_COMPACT | JSON_SORT_KEYS));
    struct digest thumbprint = digest_of(slice_of(canonical));
    free(canonical);
    return base64url_text(arena, digest_slice(&thumbprint));
}

bool jwk_is_private(const json_t *jwk)
{
    static const char *const names[] = {"d", "p", "q", "dp", "dq", "qi", "oth", "k"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (json_object_get(jwk, names[i]))
            return true;
    }
    return false;
}

static const char *coordinate(struct arena *arena, const EVP_PKEY *key, const char *name)
{
    unsigned char bytes[P256_COORDINATE_BYTES];
    BIGNUM *number = NULL;
    bool fits = EVP_PKEY_get_bn_param(key, name, &number) == 1 &&
                BN_bn2binpad(number, bytes, sizeof bytes) > 0;
    BN_free(number);
    return fits ? base64url_text(arena, (struct slice){(const char *)bytes, sizeof bytes}) : NULL;
}

json_t *jwk_export(struct arena *arena, const EVP_PKEY *key)
{
    char group[32];
    if (EVP_PKEY_get_group_name(key, group, sizeof group, NULL) != 1 ||
        strcmp(group, "prime256v1") != 0)
        return NULL;
    json_t *jwk = arena_json(arena, json_pack("{ss ss ss ss}", "kty", "EC", "crv", "P-256", "x",
                                              coordinate(arena, key, OSSL_PKEY_PARAM_EC_PUB_X), "y",
                                              coordinate(arena, key, OSSL_PKEY_PARAM_EC_PUB_Y)));
    if (!jwk)
        return NULL;
    json_object_set_new(jwk, "kid", json_string(jwk_thumbprint(arena, jwk)));
    json_object_set_new(jwk, "use", json_string("sig"));
    json_object_set_new(jwk, "alg", json_string("ES256"));
    return jwk;
}

/* Certificate chains and private extensions would only take up room. */
static json_t *essential_members(const json_t *jwk)
{
    static const char *const names[] = {"kty", "kid", "use", "alg", "crv", "x", "y", "n", "e"};
    json_t *kept = json_object();
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (json_member_text(jwk, names[i]))
            json_object_set_new(kept, names[i], json_string(json_member_text(jwk, names[i])));
    }
    return kept;
}

const char *jwk_set_accept(struct arena *arena, const json_t *given, size_t keys_max,
                           json_t **accepted)
{
    const json_t *keys = json_object_get(given, "keys");
    if (!json_is_array(keys))
        return "it is not an object with a \"keys\" array";
    json_t *kept = arena_json(arena, json_array());
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *jwk = json_array_get(keys, i);
        if (jwk_is_private(jwk))
            return "it holds a private key";
        if (json_array_size(kept) < keys_max && jwk_import(arena, jwk))
            json_array_append_new(kept, essential_members(jwk));
    }
    if (json_array_size(kept) == 0)
        return "it has no key that may verify: P-256, P-384, P-521, Ed25519, or RSA of 2048 to "
               "8192 bits";
    *accepted = arena_json(arena, json_pack("{sO}", "keys", kept));
    return NULL;
}
