#include "core/crypto/jws_algorithm.h"

#include "core/base/memory.h"
#include "core/base/text.h"

/* "none" and HMAC must never be listed: with either, whoever knows a public key could sign. */
static const struct jws_algorithm algorithms[] = {
    {"RS256", "RSA", NULL, "SHA256"},
    {"ES256", "EC", "P-256", "SHA256"},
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
