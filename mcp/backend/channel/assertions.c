#include "mcp/backend/channel/assertions.h"

#include "core/base/map.h"
#include "core/base/memory.h"
#include "core/crypto/random.h"
#include "core/json/write.h"

#include <stdlib.h>

#define LIFE_SECONDS 60
#define KEPT_BYTES ((size_t)256 * 1024) /* past it, all are forgotten */

struct assertions {
    const struct mcp_environment *environment;
    int64_t second;          /* in which those that are kept were signed */
    const char *key_id;      /* that signed the first of them */
    uint64_t key_checked_at; /* a time of the loop */
    struct map by_claims;
    struct arena arena;
    size_t bytes;
};

struct assertions *assertions_new(const struct mcp_environment *environment)
{
    struct assertions *assertions = memory_new(sizeof(*assertions));
    assertions->environment = environment;
    return assertions;
}

static void forget(struct assertions *assertions)
{
    map_free(&assertions->by_claims);
    arena_free(&assertions->arena);
    *assertions = (struct assertions){.environment = assertions->environment};
}

void assertions_free(struct assertions *assertions)
{
    forget(assertions);
    free(assertions);
}

/* Looking for a rotation takes a system call, so one look serves a whole turn of the loop. */
static bool key_has_changed(struct assertions *assertions)
{
    const struct mcp_environment *environment = assertions->environment;
    if (assertions->key_checked_at == uv_now(environment->loop))
        return false;
    assertions->key_checked_at = uv_now(environment->loop);
    return !keyring_signs_with(environment->keyring, assertions->key_id);
}

/* Every claim but `jti`. The object stays open. */
static void write_claims(struct buffer *claims, const struct assertion_target *target,
                         const struct principal *principal, int64_t now)
{
    struct arena arena = {0};
    write_object(claims, NULL);
    write_text(claims, "iss", target->issuer);
    write_text(claims, "aud", target->audience);
    write_text(claims, "sub", principal ? principal_subject(&arena, principal) : "postern");
    write_integer(claims, "iat", now);
    write_integer(claims, "exp", now + LIFE_SECONDS);
    write_text(claims, "service", target->service);
    arena_free(&arena);
    if (!principal)
        return;
    write_text(claims, "preferred_username", principal->user_name);
    write_text(claims, "azp", principal->client_id);
    if (!principal->user_id)
        return;
    write_array(claims, "groups");
    for (size_t i = 0; i < principal->groups.count; i++)
        write_text(claims, NULL, principal->groups.items[i]);
    write_array_end(claims);
}

static const char *sign(struct assertions *assertions, struct buffer *claims)
{
    if (assertions->bytes > KEPT_BYTES)
        forget(assertions);
    size_t length_without_id = claims->length;
    write_text(claims, "jti", random_id(&assertions->arena, ""));
    write_object_end(claims);
    struct signed_token token = keyring_sign_at_once(
        assertions->environment->keyring, &assertions->arena, ASSERTION_TYPE, buffer_slice(claims));
    if (!assertions->key_id)
        assertions->key_id = token.key_id;
    assertions->bytes += claims->length + slice_of(token.text).length;
    if (token.text)
        map_put(&assertions->by_claims, slice_first(buffer_slice(claims), length_without_id),
                (void *)token.text);
    return token.text;
}

const char *assertions_get(struct assertions *assertions, const struct assertion_target *target,
                           const struct principal *principal)
{
    if (!target->issuer)
        return NULL;
    int64_t now = clock_seconds(assertions->environment->clock);
    if (now != assertions->second || key_has_changed(assertions))
        forget(assertions);
    struct buffer claims = {0};
    write_claims(&claims, target, principal, now);
    const char *text = map_get(&assertions->by_claims, buffer_slice(&claims));
    if (!text)
        text = sign(assertions, &claims);
    assertions->second = now;
    buffer_free(&claims);
    return text;
}
