#include "mcp/backend/relay/recipient.h"

#include "mcp/backend/instance/instance.h"
#include "mcp/backend/relay/parking.h"
#include "mcp/backend/relay/question_rules.h"
#include "mcp/backend/relay/tasks.h"

static bool may_be_asked(const struct caller *caller, const struct question *question)
{
    return !capabilities_lacking(caller->capabilities, question->method, question->params).data;
}

/*
 * Unless it came on a call's stream, a request may be about any call or task of its instance. Roots
 * apply to all of them, whichever asked.
 */
static bool may_see(const struct server_request *request, const struct caller *caller)
{
    if (instance_may_address(request->instance, caller))
        return true;
    if (text_equal(request->question.method, "roots/list"))
        return false;
    struct slice related = span_get(span_get(request->question.params, "_meta"), META_RELATED_TASK);
    return request->came_on_call_stream ||
           task_is_usable(request->relays, request->instance, caller, span_get(related, "taskId"));
}

bool recipient_can_answer(const struct relay *relay, const struct server_request *request)
{
    const struct question *question = &request->question;
    const struct call *call = relay->call;
    if (call ? !may_see(request, &call->caller) : !parking_covers(relay, request->instance->scope))
        return false;
    if (call && call->caller.era == ERA_HANDSHAKE)
        return call->sink.ask && may_be_asked(&call->caller, question);
    return question_is_common(question->method) &&
           (!call ||
            (method_may_need_input(call->method) && may_be_asked(&call->caller, question)));
}

static struct relay *choose_among(const struct server_request *request, bool expired)
{
    struct relay *oldest = NULL;
    struct relay *parked = NULL;
    LIST_EACH (link, &request->instance->calls) {
        struct relay *relay = relay_of(link);
        if (relay_token_has_expired(relay) != expired || !recipient_can_answer(relay, request))
            continue;
        if (!relay->call)
            parked = relay;
        else if (!relay->server_requests.first)
            return relay;
        else if (!oldest)
            oldest = relay;
    }
    return oldest ? oldest : parked;
}

struct relay *recipient_choose_call(const struct server_request *request)
{
    struct relay *relay = choose_among(request, false);
    return relay ? relay : choose_among(request, true);
}

/* The newest session is the likeliest to be still in use. */
struct watcher *recipient_choose_session(const struct server_request *request)
{
    for (struct link *link = request->instance->group->watchers.list.last; link;
         link = link->previous) {
        const struct watch *watch = watcher_of(link)->watch;
        if (watch && watch->sink.ask && may_see(request, &watch->caller) &&
            may_be_asked(&watch->caller, &request->question))
            return watcher_of(link);
    }
    return NULL;
}
