#include "core/crypto/jws_algorithm.h"

#include "core/base/memory.h"
#include "core/base/text.h"

/* "none" and HMAC must never be listed: with either, whoever knows a public key could sign. */
static const struct jws_algorithm algorithms[] = {
    {"RS256", "RSA", NULL, "SHA256", JWS_PKCS1, 0},
    {"ES256", "EC", "P-256", "SHA256", JWS_ECDSA, 32},
    {"RS384", "RSA", NULL, "SHA384", JWS_PKCS1, 0},
    {"RS512", "RSA", NULL, "SHA512", JWS_PKCS1, 0},
    {"PS256", "RSA", NULL, "SHA256", JWS_PSS, 0},
    {"PS384", "RSA", NULL, "SHA384", JWS_PSS, 0},
    {"PS512", "RSA", NULL, "SHA512", JWS_PSS, 0},
    {"ES384", "EC", "P-384", "SHA384", JWS_ECDSA, 48},
    {"ES512", "EC", "P-521", "SHA512", JWS_ECDSA, 66},
    {"EdDSA", "OKP", "Ed25519", NULL, JWS_EDDSA, 32},
    {"Ed25519", "OKP", "Ed25519", NULL, JWS_EDDSA, 32}, /* RFC 9864's name for the same */
};

const struct jws_algorithm *jws_algorithm_at(size_t index)
{
    return index < COUNT_OF(algorithms) ? &algorithms[index] : NULL;
}

const struct jws_algorithm *jws_algorithm_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        if (text_equal(name, algorithms[i].name))
            return &algorithms[i];
    }
    return NULL;
}

json_t *jws_algorithm_names(void)
{
    json_t *names = json_array();
    for (size_t i = 0; i < COUNT_OF(algorithms); i++)
        json_array_append_new(names, json_string(algorithms[i].name));
    return names;
}
