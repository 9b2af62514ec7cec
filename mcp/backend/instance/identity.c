#include "mcp/backend/instance/identity.h"

#include "core/crypto/digest.h"

#include <stdlib.h>

struct identity {
    struct link link;
    char *subject; /* empty for everybody */
    struct arena arena;
    struct catalogue catalogue;
    struct digest recorded_tools;
};

static const char *subject_of(const struct principal *principal)
{
    if (!principal)
        return "";
    return principal->user_id ? principal->user_id : principal->client_id;
}

static struct identity *find(const struct pool *pool, const struct principal *principal)
{
    LIST_EACH (link, &pool->identities) {
        struct identity *identity = CONTAINER_OF(link, struct identity, link);
        if (text_equal(identity->subject, subject_of(principal)))
            return identity;
    }
    return NULL;
}

const struct catalogue *identity_find(const struct pool *pool, const struct principal *principal)
{
    const struct identity *identity = find(pool, principal);
    if (!identity)
        identity = find(pool, NULL);
    return identity ? &identity->catalogue : NULL;
}

void identity_remember(struct pool *pool, const struct principal *principal,
                       const struct catalogue *catalogue)
{
    struct identity *identity = find(pool, principal);
    if (!identity) {
        identity = memory_new(sizeof(*identity));
        identity->subject = memory_string(subject_of(principal));
        list_append(&pool->identities, &identity->link);
    }
    arena_free(&identity->arena);
    identity->catalogue = (struct catalogue){
        .era = catalogue->era,
        .server_info = arena_slice(&identity->arena, catalogue->server_info),
        .capabilities = arena_slice(&identity->arena, catalogue->capabilities),
        .instructions = arena_slice(&identity->arena, catalogue->instructions),
    };
}

static struct digest digest_tools(const struct catalogue *catalogue)
{
    struct buffer summary = {0};
    for (size_t i = 0; i < catalogue->tool_count; i++) {
        buffer_append_byte(&summary, catalogue->tools[i].read_only ? 'r' : 'w');
        buffer_append_text(&summary, catalogue->tools[i].name);
        buffer_append_byte(&summary, '\0');
    }
    struct digest digest = digest_of(buffer_slice(&summary));
    buffer_free(&summary);
    return digest;
}

void identity_record_tools(struct pool *pool, const struct principal *principal,
                           const struct catalogue *catalogue)
{
    struct identity *identity = find(pool, principal);
    struct digest digest = digest_tools(catalogue);
    bool sees_consent = !principal || principal->user_id;
    if (!identity || !sees_consent || digest_equal(&digest, &identity->recorded_tools))
        return;
    identity->recorded_tools = digest;
    backend_record_tools(pool->backend, principal ? principal->user_id : NULL, catalogue);
}

void identities_free(struct pool *pool)
{
    for (struct link *link; (link = list_shift(&pool->identities));) {
        struct identity *identity = CONTAINER_OF(link, struct identity, link);
        arena_free(&identity->arena);
        free(identity->subject);
        free(identity);
    }
}
