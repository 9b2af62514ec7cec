#include "mcp/backend/bundle/task_listen.h"

#include "core/json/write.h"
#include "mcp/backend/base/task_ids.h"
#include "mcp/backend/bundle/fanout.h"

static void ended(struct fanout *fanout, const char *why)
{
    if (why)
        backend_fail_call(fanout->call, why);
    else
        fanout->call->finish(fanout->call, fanout->data);
}

static void end_with(struct fanout *fanout, const struct outcome *outcome)
{
    fanout->data = (void *)outcome;
    fanout_end(fanout, NULL);
}

static void member_ended(struct part *part, const struct outcome *outcome)
{
    end_with(part->fanout, outcome);
}

/* NULL if the caller holds no scope of the member. The part's `kept` has its params so far. */
static struct part *part_for(struct fanout *fanout, const struct bundle_member *member)
{
    LIST_EACH (link, &fanout->parts)
        if (part_of(link)->member == member)
            return part_of(link);
    struct part *part = fanout_add(fanout, member);
    if (part) {
        write_object(&part->kept, NULL);
        write_object(&part->kept, "notifications");
        write_array(&part->kept, "taskIds");
    }
    return part;
}

static bool add_task(struct fanout *fanout, struct slice id)
{
    struct arena arena = {0};
    struct slice own;
    const struct bundle_member *member = task_id_member(&arena, fanout->caller->service, id, &own);
    struct part *part = member ? part_for(fanout, member) : NULL;
    if (part)
        write_span(&part->kept, NULL, own);
    arena_free(&arena);
    return part != NULL;
}

void task_listen_serve(struct bundle *bundle, struct call *call)
{
    static const struct outcome unknown = {
        .error = {.code = RPC_INVALID_PARAMS, .message = NO_SUCH_TASK}};
    struct fanout *fanout = fanout_new(bundle, &call->caller, ended);
    fanout->call = call;
    call->backend_state = fanout;
    struct slice rest = span_inside(span_get(span_get(call->params, "notifications"), "taskIds"));
    bool known = true;
    for (struct slice id; known && span_next_element(&rest, &id);)
        known = add_task(fanout, id);
    if (!known || fanout->parts.count == 0)
        end_with(fanout, &unknown);
    for (struct link *link = fanout->parts.first; link && !fanout->stopped; link = link->next) {
        struct part *part = part_of(link);
        write_array_end(&part->kept);
        write_object_end(&part->kept);
        write_object_end(&part->kept);
        part_call(part, call->method, buffer_slice(&part->kept), member_ended);
    }
    fanout_wait(fanout);
}
