#include "mcp/backend/instance/identity.h"

#include "core/crypto/digest.h"
#include "core/json/write.h"
#include "mcp/backend/instance/instance.h"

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
    return principal ? principal_account(principal) : "";
}

static struct identity *find(const struct pool *pool, const struct principal *principal,
                             enum era era)
{
    LIST_EACH (link, &pool->identities) {
        struct identity *identity = CONTAINER_OF(link, struct identity, link);
        if (identity->catalogue.era == era && text_equal(identity->subject, subject_of(principal)))
            return identity;
    }
    return NULL;
}

const struct catalogue *identity_find(struct pool *pool, const struct caller *caller)
{
    enum era era = eras_choose(pool, eras_wanted(pool, caller));
    const struct identity *identity = find(pool, &caller->principal, era);
    if (!identity)
        identity = find(pool, NULL, era);
    return identity ? &identity->catalogue : NULL;
}

const struct catalogue *identity_of(const struct instance *instance)
{
    const struct identity *identity = find(instance->pool, instance->principal, instance->era);
    return identity ? &identity->catalogue : &instance->catalogue;
}

/* Whatever the server says, its tools change when the user disconnects. */
static struct slice with_changing_tools(struct arena *arena, struct slice capabilities)
{
    static const char *const tools[] = {"tools", NULL};
    static const char *const list_changed[] = {"listChanged", NULL};
    struct buffer out = {0};
    write_object(&out, NULL);
    write_members(&out, capabilities, tools);
    write_object(&out, "tools");
    if (span_type(span_get(capabilities, "tools")) == SPAN_OBJECT)
        write_members(&out, span_get(capabilities, "tools"), list_changed);
    write_boolean(&out, "listChanged", true);
    write_object_end(&out);
    write_object_end(&out);
    capabilities = arena_slice(arena, buffer_slice(&out));
    buffer_free(&out);
    return capabilities;
}

static void remember(struct pool *pool, const struct principal *principal,
                     const struct catalogue *catalogue)
{
    struct identity *identity = find(pool, principal, catalogue->era);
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
    if (pool->backend->settings->connection.destination)
        identity->catalogue.capabilities =
            with_changing_tools(&identity->arena, catalogue->capabilities);
}

static struct slice kept(struct instance *instance, struct slice value, enum span_type type)
{
    return span_type(value) == type ? arena_slice(&instance->startup.arena, value) : SLICE_ABSENT;
}

void identity_take(struct instance *instance, struct slice result, struct slice server_info)
{
    struct catalogue *catalogue = &instance->catalogue;
    arena_free(&instance->startup.arena);
    struct slice capabilities = kept(instance, span_get(result, "capabilities"), SPAN_OBJECT);
    catalogue->era = instance->era;
    catalogue->server_info = kept(instance, server_info, SPAN_OBJECT);
    if (!catalogue->server_info.data)
        catalogue->server_info =
            backend_server_info(&instance->startup.arena, instance->backend->service, "0");
    catalogue->capabilities = capabilities.data ? capabilities : SLICE("{}");
    catalogue->instructions = kept(instance, span_get(result, "instructions"), SPAN_STRING);
    remember(instance->pool, instance->principal, catalogue);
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

void identity_record_tools(const struct instance *instance)
{
    const struct principal *principal = instance->principal;
    const struct catalogue *catalogue = &instance->catalogue;
    struct identity *identity = find(instance->pool, principal, instance->era);
    struct digest digest = digest_tools(catalogue);
    bool sees_consent = !principal || principal->user_id;
    if (!identity || !sees_consent || digest_equal(&digest, &identity->recorded_tools))
        return;
    identity->recorded_tools = digest;
    backend_record_tools(instance->backend, principal ? principal->user_id : NULL, catalogue);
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
