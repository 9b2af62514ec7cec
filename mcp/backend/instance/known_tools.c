#include "mcp/backend/instance/known_tools.h"

#include "mcp/backend/instance/instance.h"

#include <stdlib.h>

#define LIST_BYTES ((size_t)1024 * 1024) /* a longer list is not kept */

struct tool_list {
    struct link link;
    size_t holders;
    struct digest digest;
    struct arena arena;
    struct catalogue_tool *tools;
    size_t count;
};

/* Whom a list is for. `principal` is NULL for the warm-up's. */
struct holder {
    const struct principal *principal;
    enum era era;
    bool has_apps;
};

static struct slice key_of(struct pool *pool, struct holder holder)
{
    struct arena arena = {0};
    buffer_clear(&pool->scratch);
    buffer_append_byte(&pool->scratch, (char)holder.era);
    if (holder.principal) {
        buffer_append_byte(&pool->scratch, (char)holder.has_apps);
        buffer_append_text(&pool->scratch, principal_subject(&arena, holder.principal));
    }
    arena_free(&arena);
    return buffer_slice(&pool->scratch);
}

static const struct tool_list *find(struct pool *pool, struct holder holder)
{
    const struct map *by_holder = &pool->known_tools.by_holder;
    const struct tool_list *list = map_get(by_holder, key_of(pool, holder));
    if (list || !(pool->backend->settings->shared ||
                  warm_lists_hold_for(&pool->warm_lists, holder.has_apps)))
        return list;
    return map_get(by_holder, key_of(pool, (struct holder){.era = holder.era}));
}

static void free_list(struct tool_list *list)
{
    list_remove(&list->link);
    arena_free(&list->arena);
    free(list);
}

static struct tool_list *list_for(struct known_tools *known, const struct catalogue *catalogue,
                                  const struct digest *digest)
{
    LIST_EACH (link, &known->lists) {
        struct tool_list *list = CONTAINER_OF(link, struct tool_list, link);
        if (digest_equal(&list->digest, digest))
            return list;
    }
    struct tool_list *list = memory_new(sizeof(*list));
    list->digest = *digest;
    list->count = catalogue->tool_count;
    list->tools = arena_array(&list->arena, list->count, sizeof(*list->tools));
    for (size_t i = 0; i < list->count; i++) {
        const struct catalogue_tool *tool = &catalogue->tools[i];
        list->tools[i] =
            (struct catalogue_tool){arena_string(&list->arena, tool->name), tool->read_only,
                                    arena_slice(&list->arena, tool->definition)};
    }
    list_append(&known->lists, &list->link);
    return list;
}

static bool is_in_a_bundle(const struct backend *backend)
{
    for (size_t i = 0; i < backend->policy->service_count; i++)
        if (service_member_named(&backend->policy->services[i], backend->service->name))
            return true;
    return false;
}

void known_tools_take(struct instance *instance)
{
    struct pool *pool = instance->pool;
    struct known_tools *known = &pool->known_tools;
    if (pool->backend->settings->kind != BACKEND_STDIO || !is_in_a_bundle(pool->backend))
        return;
    struct holder holder = {instance->principal, instance->era,
                            capabilities_have_apps(instance->capabilities)};
    struct digest digest = warm_list_digest(&instance->catalogue);
    const struct tool_list *given = find(pool, holder);
    if (given && instance->listing.listed_at == 0 && !digest_equal(&given->digest, &digest))
        watchers_note_change(&instance->group->watchers, CHANGE_TOOLS);

    struct tool_list *former = map_get(&known->by_holder, key_of(pool, holder));
    map_remove(&known->by_holder, key_of(pool, holder));
    if (instance->listing.bytes <= LIST_BYTES && !instance->listing.changed_meanwhile) {
        struct tool_list *list = list_for(known, &instance->catalogue, &digest);
        list->holders++;
        map_put(&known->by_holder, key_of(pool, holder), list);
    }
    if (former && --former->holders == 0)
        free_list(former);
}

bool known_tools_find(struct pool *pool, const struct caller *caller, struct catalogue *catalogue)
{
    const struct tool_list *list =
        find(pool, (struct holder){&caller->principal, catalogue->era,
                                   capabilities_have_apps(caller->capabilities)});
    if (list) {
        catalogue->tools = list->tools;
        catalogue->tool_count = list->count;
    }
    return list != NULL;
}

void known_tools_free(struct known_tools *known)
{
    LIST_EACH (link, &known->lists)
        free_list(CONTAINER_OF(link, struct tool_list, link));
    map_free(&known->by_holder);
}
