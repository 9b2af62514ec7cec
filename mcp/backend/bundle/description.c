#include "mcp/backend/bundle/description.h"

#include "core/json/write.h"
#include "mcp/backend/bundle/fanout.h"

#define WAIT_MS 2000

/* A member may come later, and a client reads the capabilities only once. */
#define CAPABILITIES                                                                               \
    "{\"tools\":{\"listChanged\":true},\"prompts\":{\"listChanged\":true},"                        \
    "\"resources\":{\"listChanged\":true,\"subscribe\":true},\"completions\":{},\"logging\":{}}"

/* Each tool says for itself whether it can run as a task. */
#define TASKS "{\"list\":{},\"cancel\":{},\"requests\":{\"tools\":{\"call\":{}}}}"

struct catalogue description_fixed(const struct bundle *bundle, const struct caller *caller)
{
    return (struct catalogue){
        .era = caller->era,
        .server_info = bundle->server_info,
        .capabilities = SLICE(CAPABILITIES),
    };
}

static void take_identity(struct part *part, const struct catalogue *catalogue)
{
    struct arena *arena = &part->fanout->arena;
    if (!part_may_keep(part, catalogue->capabilities.length + catalogue->instructions.length))
        return;
    struct catalogue *kept = arena_new(arena, sizeof(*kept));
    kept->era = catalogue->era;
    kept->capabilities = arena_slice(arena, catalogue->capabilities);
    kept->instructions = arena_slice(arena, catalogue->instructions);
    part->data = kept;
    part_finish(part);
}

/* Tasks do not cross eras. No request of another extension could be sent to its member. */
static void write_capabilities(struct buffer *out, const struct fanout *fanout)
{
    struct slice apps = SLICE_ABSENT;
    bool has_tasks = false;
    bool has_task_extension = false;
    LIST_EACH (link, &fanout->parts) {
        const struct catalogue *member = part_of(link)->data;
        if (!member)
            continue;
        if (!apps.data)
            apps = span_get(span_get(member->capabilities, "extensions"), EXTENSION_APPS);
        if (member->era == fanout->caller->era) {
            has_tasks |= catalogue_declares(member, "tasks", NULL);
            has_task_extension |= capabilities_have_tasks(member->capabilities);
        }
    }
    write_object(out, NULL);
    write_members(out, SLICE(CAPABILITIES), NULL);
    write_span(out, "tasks", has_tasks ? SLICE(TASKS) : SLICE_ABSENT);
    if (apps.data || has_task_extension) {
        write_object(out, "extensions");
        write_span(out, EXTENSION_APPS, apps);
        write_span(out, EXTENSION_TASKS, has_task_extension ? SLICE("{}") : SLICE_ABSENT);
        write_object_end(out);
    }
    write_object_end(out);
}

/* A member's instructions use its own names for its tools, so the heading gives the bundle's. */
static void write_instructions(struct buffer *out, struct fanout *fanout)
{
    struct buffer text = {0};
    LIST_EACH (link, &fanout->parts) {
        const struct part *part = part_of(link);
        const struct catalogue *member = part->data;
        struct slice own = span_bytes(&fanout->arena, member ? member->instructions : SLICE_ABSENT);
        if (own.length == 0)
            continue;
        buffer_append_text(&text, arena_format(&fanout->arena,
                                               "%s## %s\n\nIts tools are named %s__NAME.\n\n",
                                               text.length > 0 ? "\n\n" : "",
                                               part->member->service->name, part->member->prefix));
        buffer_append(&text, own);
    }
    if (text.length > 0)
        write_bytes(out, NULL, buffer_slice(&text));
    buffer_free(&text);
}

static void describe(struct fanout *fanout, const char *why)
{
    struct lookup *lookup = fanout->data;
    lookup->backend_state = NULL;
    if (why) {
        backend_fail_lookup(lookup, why);
        return;
    }
    struct buffer capabilities = {0};
    struct buffer instructions = {0};
    write_capabilities(&capabilities, fanout);
    write_instructions(&instructions, fanout);
    struct catalogue catalogue = description_fixed(fanout->bundle, fanout->caller);
    catalogue.capabilities = buffer_slice(&capabilities);
    if (instructions.length > 0)
        catalogue.instructions = buffer_slice(&instructions);
    lookup->ready(lookup, &catalogue, NULL);
    buffer_free(&capabilities);
    buffer_free(&instructions);
}

static bool has_waited_enough(struct fanout *fanout)
{
    return fanout_age_ms(fanout) >= WAIT_MS;
}

void description_look_up(struct bundle *bundle, struct lookup *lookup)
{
    const struct service *service = lookup->caller->service;
    struct fanout *fanout = fanout_new(bundle, lookup->caller, describe);
    fanout->data = lookup;
    fanout->has_waited_enough = has_waited_enough;
    lookup->backend_state = fanout;
    for (size_t i = 0; i < service->member_count; i++) {
        struct part *part = fanout_add(fanout, &service->members[i]);
        if (part)
            part_look_up(part, NEED_IDENTITY, take_identity);
    }
    fanout_wait(fanout);
}
