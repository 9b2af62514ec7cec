#include "core/crypto/webauthn.h"

#include "core/base/address.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/base/url.h"
#include "core/crypto/digest.h"
#include "core/crypto/jwk.h"
#include "core/crypto/signature.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/x509.h>

/* Offsets in the authenticator data (§6.1), and in its attested credential data (§6.5.1). */
#define FLAGS_AT 32
#define COUNTER_AT 33
#define HEAD_BYTES 37
#define ID_LENGTH_AT 53
#define ID_AT 55

#define ID_BYTES_MAX 1023
#define PUBLIC_KEY_BYTES_MAX 1100 /* holds the largest RSA key that jwk.h accepts */

enum flag {
    USER_PRESENT = 1 << 0,
    USER_VERIFIED = 1 << 2,
    BACKUP_ELIGIBLE = 1 << 3,
    BACKED_UP = 1 << 4,
    HAS_CREDENTIAL = 1 << 6,
};

const char *webauthn_rp_id(const char *host)
{
    struct address address;
    if (url_host_is_loopback(host))
        return "localhost";
    return host[0] == '[' || address_parse(slice_of(host), &address) ? NULL : host;
}

/* Big-endian. The bytes must be there. */
static int64_t number_at(struct slice bytes, size_t offset, size_t width)
{
    int64_t number = 0;
    for (size_t i = 0; i < width; i++)
        number = number << 8 | (unsigned char)bytes.data[offset + i];
    return number;
}

static const char *check_client_data(struct arena *arena, const struct relying_party *party,
                                     const char *type, struct slice text,
                                     struct webauthn_facts *facts)
{
    if (slice_starts_with(text, "\xef\xbb\xbf"))
        text = slice_after(text, 3);
    const json_t *data =
        arena_json(arena, json_loadb(text.data, text.length, JSON_REJECT_DUPLICATES, NULL));
    facts->challenge = json_member_text(data, "challenge");
    if (!facts->challenge)
        return "the browser's answer is malformed";
    if (!text_equal(json_member_text(data, "type"), type))
        return "the browser answered another kind of request";
    if (!text_equal(json_member_text(data, "origin"), party->origin))
        return "it was used on another site";
    if (json_is_true(json_object_get(data, "crossOrigin")) || json_object_get(data, "topOrigin"))
        return "it was used inside another site's page";
    return NULL;
}

static const char *check_authenticator_data(const struct relying_party *party, struct slice data,
                                            struct webauthn_facts *facts)
{
    if (data.length < HEAD_BYTES)
        return "the authenticator's answer is malformed";
    struct digest id_hash = digest_of(slice_of(party->id));
    if (!slice_equal(slice_first(data, FLAGS_AT), digest_slice(&id_hash)))
        return "it belongs to another host name";
    int64_t flags = number_at(data, FLAGS_AT, 1);
    if (!(flags & USER_PRESENT))
        return "nobody confirmed its use";
    if ((flags & BACKED_UP) && !(flags & BACKUP_ELIGIBLE))
        return "the authenticator's flags contradict each other";
    facts->verified_user = flags & USER_VERIFIED;
    facts->counter = number_at(data, COUNTER_AT, 4);
    return NULL;
}

static const char *check_ceremony(struct arena *arena, const struct relying_party *party,
                                  const char *type, const struct webauthn_response *response,
                                  struct webauthn_facts *facts)
{
    *facts = (struct webauthn_facts){0};
    const char *problem = check_client_data(arena, party, type, response->client_data, facts);
    return problem ? problem : check_authenticator_data(party, response->authenticator_data, facts);
}

static bool is_acceptable_rsa(const EVP_PKEY *key)
{
    BIGNUM *modulus = NULL;
    BIGNUM *exponent = NULL;
    bool is_acceptable = EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_N, &modulus) == 1 &&
                         EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_E, &exponent) == 1 &&
                         jwk_rsa_is_acceptable(modulus, exponent);
    BN_free(modulus);
    BN_free(exponent);
    return is_acceptable;
}

/* The key's type fixes its algorithm, so the browser has no say in that. NULL for other keys. */
static const struct jws_algorithm *algorithm_of(struct arena *arena, const EVP_PKEY *key)
{
    if (EVP_PKEY_is_a(key, "ED25519"))
        return jws_algorithm_named("EdDSA");
    if (EVP_PKEY_is_a(key, "RSA"))
        return is_acceptable_rsa(key) ? jws_algorithm_named("RS256") : NULL;
    /* The point at infinity has no coordinates to export. */
    return jwk_export(arena, key) ? jws_algorithm_named("ES256") : NULL;
}

static void release_key(void *key)
{
    EVP_PKEY_free(key);
}

static const struct jws_algorithm *read_key(struct arena *arena, struct slice der, EVP_PKEY **key)
{
    if (der.length == 0 || der.length > PUBLIC_KEY_BYTES_MAX)
        return NULL;
    const unsigned char *at = (const unsigned char *)der.data;
    *key = d2i_PUBKEY(NULL, &at, (long)der.length);
    arena_defer(arena, release_key, *key);
    bool is_whole = *key && (const char *)at == der.data + der.length;
    const struct jws_algorithm *algorithm = is_whole ? algorithm_of(arena, *key) : NULL;
    ERR_clear_error();
    return algorithm;
}

const char *webauthn_check_registration(struct arena *arena, const struct relying_party *party,
                                        const struct webauthn_response *response,
                                        struct webauthn_facts *facts)
{
    const char *problem = check_ceremony(arena, party, "webauthn.create", response, facts);
    if (problem)
        return problem;
    struct slice data = response->authenticator_data;
    if (!(number_at(data, FLAGS_AT, 1) & HAS_CREDENTIAL) || data.length < ID_AT)
        return "the authenticator sent no credential";
    size_t length = (size_t)number_at(data, ID_LENGTH_AT, 2);
    if (length == 0 || length > ID_BYTES_MAX || length > data.length - ID_AT)
        return "its id is empty, cut short or longer than 1023 bytes";
    facts->credential_id = slice_first(slice_after(data, ID_AT), length);
    EVP_PKEY *key = NULL;
    if (!read_key(arena, response->public_key, &key))
        return "its key is not P-256, Ed25519, or RSA of 2048 to 8192 bits";
    return NULL;
}

const char *webauthn_check_assertion(struct arena *arena, const struct relying_party *party,
                                     const struct webauthn_response *response,
                                     struct webauthn_facts *facts)
{
    const char *problem = check_ceremony(arena, party, "webauthn.get", response, facts);
    if (problem)
        return problem;
    struct digest client_hash = digest_of(response->client_data);
    struct buffer input = {0};
    buffer_append(&input, response->authenticator_data);
    buffer_append(&input, digest_slice(&client_hash));
    EVP_PKEY *key = NULL;
    const struct jws_algorithm *algorithm = read_key(arena, response->public_key, &key);
    bool is_signed = algorithm && signature_verify_der(algorithm, key, buffer_slice(&input),
                                                       response->signature);
    buffer_free(&input);
    return is_signed ? NULL : "its signature is wrong";
}
