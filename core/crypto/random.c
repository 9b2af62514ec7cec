#include "core/crypto/random.h"

#include "core/base/encoding.h"

#include <inttypes.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>

void random_fill(void *bytes, size_t count)
{
    if (RAND_bytes_ex(NULL, bytes, count, 0) != 1) {
        fputs("postern: the random number generator failed\n", stderr);
        abort();
    }
}

char *random_secret(struct arena *arena, const char *prefix)
{
    const size_t count = 32;
    char *bytes = arena_new(arena, count);
    random_fill(bytes, count);
    return arena_format(arena, "%s%s", prefix, base64url_text(arena, (struct slice){bytes, count}));
}

char *random_id(struct arena *arena, const char *prefix)
{
    uint64_t halves[2];
    random_fill(halves, sizeof halves);
    return arena_format(arena, "%s%016" PRIx64 "%016" PRIx64, prefix, halves[0], halves[1]);
}

int64_t random_serial(void)
{
    uint64_t bits;
    random_fill(&bits, sizeof bits);
    return (int64_t)(bits >> 2) + 1;
}
