#include "authz/refresh_token.h"

#include "core/base/encoding.h"
#include "core/crypto/random.h"
#include "store/oauth/issue.h"

#include <string.h>

static struct slice family_of(const char *token)
{
    return (struct slice){token, strcspn(token, ".")};
}

static const char *tag_of(const struct sealer *sealer, struct arena *arena, struct slice body)
{
    struct digest mac = sealer_mac(sealer, "refresh token tag", body);
    return base64url_text(arena, slice_first(digest_slice(&mac), 16));
}

static const char *assemble(const struct sealer *sealer, struct arena *arena, struct slice family,
                            const char *secret)
{
    const char *body = arena_format(arena, "%.*s.%s", (int)family.length, family.data, secret);
    return arena_format(arena, "%s.%s", body, tag_of(sealer, arena, slice_of(body)));
}

const char *refresh_token_first(const struct sealer *sealer, struct arena *arena)
{
    return assemble(sealer, arena, slice_of(random_id(arena, "postern_refresh_")),
                    random_secret(arena, ""));
}

const char *refresh_token_next(const struct sealer *sealer, struct arena *arena, const char *token)
{
    struct digest secret = sealer_mac(sealer, "refresh token successor", slice_of(token));
    return assemble(sealer, arena, family_of(token), base64url_text(arena, digest_slice(&secret)));
}

const char *refresh_token_seek(const struct sealer *sealer, struct arena *arena, const char *token,
                               const struct digest *hash)
{
    for (size_t step = 0; step < GRACE_ROTATIONS_MAX; step++) {
        struct digest candidate = digest_of(slice_of(token));
        if (digest_equal(&candidate, hash))
            return token;
        token = refresh_token_next(sealer, arena, token);
    }
    return NULL;
}

struct token_hashes refresh_token_hashes(const struct sealer *sealer, struct arena *arena,
                                         const char *token)
{
    struct token_hashes hashes = {.hash = digest_of(slice_of(token))};
    const char *dot = strrchr(token, '.');
    if (dot && secret_equal(dot + 1,
                            tag_of(sealer, arena, (struct slice){token, (size_t)(dot - token)}))) {
        struct digest *family = arena_new(arena, sizeof *family);
        *family = digest_of(family_of(token));
        hashes.family = family;
    }
    return hashes;
}
