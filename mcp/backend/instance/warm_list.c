#include "mcp/backend/instance/warm_list.h"

#include "core/json/write.h"
#include "mcp/backend/instance/instance.h"

#define WAIT_MS 500 /* for the caller's own child, whose list is the better one */

static struct buffer result_of(const struct catalogue_tool *tools, size_t count)
{
    struct buffer result = {0};
    write_object(&result, NULL);
    write_array(&result, "tools");
    for (size_t i = 0; i < count; i++)
        write_span(&result, NULL, tools[i].definition);
    write_array_end(&result);
    write_object_end(&result);
    return result;
}

/* Of the sorted tools, since some servers list theirs in another order each time. */
struct digest warm_list_digest(const struct catalogue *catalogue)
{
    struct buffer sorted = result_of(catalogue->tools, catalogue->tool_count);
    struct digest digest = digest_of(buffer_slice(&sorted));
    buffer_free(&sorted);
    return digest;
}

static bool was_told_of_apps(const struct instance *instance)
{
    return capabilities_have_apps(instance->capabilities);
}

bool warm_lists_hold_for(const struct warm_lists *lists, bool has_apps)
{
    return !lists->vary && (!has_apps || lists->hold_with_apps);
}

void warm_list_take(struct instance *instance, const struct catalogue_tool *in_order)
{
    struct warm_lists *lists = &instance->pool->warm_lists;
    struct buffer *result = &lists->results[instance->era];
    if (instance->backend->settings->kind != BACKEND_STDIO || instance->listing.listed_at != 0)
        return;
    struct digest digest = warm_list_digest(&instance->catalogue);
    bool same = digest_equal(&digest, &lists->digests[instance->era]);
    if (instance->gave_warm_list && !same)
        watchers_note_change(&instance->group->watchers, CHANGE_TOOLS);

    if (!instance->principal) {
        buffer_free(result);
        if (instance->catalogue.tool_count > 0 && !instance->listing.changed_meanwhile)
            *result = result_of(in_order, instance->catalogue.tool_count);
        lists->digests[instance->era] = digest;
    } else if (was_told_of_apps(instance) && !instance->gave_warm_list) {
        lists->hold_with_apps = same;
    } else if (result->length > 0) {
        lists->vary |= !same;
    }
}

static struct pending *first_due(struct instance *instance)
{
    uint64_t now = backend_now(instance->backend);
    LIST_EACH (link, &instance->waiting) {
        struct pending *request = CONTAINER_OF(link, struct pending, link);
        if (!request->takes_warm_list)
            continue;
        if (now >= request->queued_at + WAIT_MS)
            return request;
        backend_wake(instance->backend, request->queued_at + WAIT_MS - now);
        break;
    }
    return NULL;
}

void warm_list_answer_due(struct instance *instance)
{
    const struct warm_lists *lists = &instance->pool->warm_lists;
    const struct buffer *result =
        &lists->results[eras_choose(instance->pool, instance->wanted_era)];
    if (result->length == 0 || !warm_lists_hold_for(lists, was_told_of_apps(instance)))
        return;
    struct reply reply = {.outcome.result = buffer_slice(result), .from_warm_up = true};
    for (struct pending *request; instance->ready_at == 0 && (request = first_due(instance));) {
        instance->gave_warm_list = true;
        pending_settle(request, &reply);
    }
}

void warm_lists_free(struct warm_lists *lists)
{
    for (size_t i = 0; i < ERA_COUNT; i++)
        buffer_free(&lists->results[i]);
}
