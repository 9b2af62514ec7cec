#include "mcp/backend/base/unconnected.h"

#include "core/crypto/random.h"
#include "core/json/write.h"
#include "store/mcp/services.h"

#define CAPABILITIES                                                                               \
    "{\"tools\":{\"listChanged\":true},\"prompts\":{\"listChanged\":true},"                        \
    "\"resources\":{\"listChanged\":true}}"

/* A client retries as soon as its user agrees to open the link, so it is asked a second time. */
#define FIRST_QUESTION "postern-connect"
#define SECOND_QUESTION "postern-connect-again"

static const struct list_method {
    const char *method;
    const char *capability;
    const char *result;
} list_methods[] = {
    {"tools/list", NULL, "{\"tools\":[" CONNECT_TOOL_DEFINITION "]}"},
    {"prompts/list", "prompts", "{\"prompts\":[]}"},
    {"resources/list", "resources", "{\"resources\":[]}"},
    {"resources/templates/list", "resources", "{\"resourceTemplates\":[]}"},
};

static const struct list_method *list_method_of(const struct call *call)
{
    for (size_t i = 0; i < COUNT_OF(list_methods); i++)
        if (text_equal(list_methods[i].method, call->method))
            return &list_methods[i];
    return NULL;
}

struct slice unconnected_list(const struct call *call)
{
    const struct list_method *list = list_method_of(call);
    return list ? slice_of(list->result) : SLICE_ABSENT;
}

/* `postern stdio` has no pages, and cannot know with which flags `serve` was started. */
const char *unconnected_link(struct arena *arena, const struct backend *backend)
{
    const struct mcp_environment *environment = backend->all->environment;
    struct served_list served = {.public_url = environment->served_url};
    if (environment->lacks_pages && !store_is_remote(environment->store))
        store_list_services(environment->store, arena, &served);
    return arena_format(arena, "%s" CONNECT_PATH "%s",
                        served.public_url ? served.public_url : backend->policy->issuer,
                        backend->service->name);
}

static struct slice take_written(struct arena *arena, struct buffer *out)
{
    write_object_end(out);
    struct slice written = arena_slice(arena, buffer_slice(out));
    buffer_free(out);
    return written;
}

void unconnected_look_up(struct lookup *lookup)
{
    struct arena arena = {0};
    struct catalogue_tool tool = {CONNECT_TOOL, true, SLICE(CONNECT_TOOL_DEFINITION)};
    struct catalogue catalogue = {
        .era = lookup->caller->era,
        .server_info = backend_server_info(&arena, lookup->caller->service, "0"),
        .capabilities = SLICE(CAPABILITIES),
        .tools = &tool,
        .tool_count = 1,
        .unconnected = true,
    };
    lookup->ready(lookup, &catalogue, NULL);
    arena_free(&arena);
}

static struct outcome tool_result(struct arena *arena, const char *text, bool is_error)
{
    struct buffer out = {0};
    write_object(&out, NULL);
    write_array(&out, "content");
    write_object(&out, NULL);
    write_text(&out, "type", "text");
    write_text(&out, "text", text);
    write_object_end(&out);
    write_array_end(&out);
    if (is_error)
        write_boolean(&out, "isError", true);
    return (struct outcome){.result = take_written(arena, &out)};
}

static void write_elicitation(struct buffer *out, const char *link, const char *reason)
{
    write_text(out, "mode", "url");
    write_text(out, "url", link);
    write_text(out, "message", reason);
}

static struct outcome elicitation_error(struct arena *arena, const char *link, const char *reason,
                                        const char *message)
{
    struct buffer out = {0};
    write_object(&out, NULL);
    write_array(&out, "elicitations");
    write_object(&out, NULL);
    write_elicitation(&out, link, reason);
    write_text(&out, "elicitationId", random_id(arena, ""));
    write_object_end(&out);
    write_array_end(&out);
    return (struct outcome){.error = {RPC_URL_ELICITATION, message, take_written(arena, &out)}};
}

static struct outcome input_required(struct arena *arena, const char *link, const char *reason,
                                     const char *key)
{
    struct buffer out = {0};
    write_object(&out, NULL);
    write_text(&out, "resultType", "input_required");
    write_object(&out, "inputRequests");
    write_object(&out, key);
    write_text(&out, "method", "elicitation/create");
    write_object(&out, "params");
    write_elicitation(&out, link, reason);
    write_object_end(&out);
    write_object_end(&out);
    write_object_end(&out);
    return (struct outcome){.result = take_written(arena, &out)};
}

bool unconnected_is_answered_by(struct slice responses)
{
    return span_get(responses, FIRST_QUESTION).data || span_get(responses, SECOND_QUESTION).data;
}

/* NULL if the user has declined, or has been asked enough. */
static const char *next_question(const struct call *call)
{
    struct slice responses = span_get(call->params, "inputResponses");
    if (!unconnected_is_answered_by(responses))
        return FIRST_QUESTION;
    bool accepted = span_is(span_get(span_get(responses, FIRST_QUESTION), "action"), "accept");
    return accepted ? SECOND_QUESTION : NULL;
}

static bool may_elicit(const struct call *call)
{
    struct slice declared = span_get(span_get(call->caller.capabilities, "elicitation"), "url");
    return span_type(declared) == SPAN_OBJECT && method_may_need_input(call->method);
}

static const char *usual_reason(struct arena *arena, const struct call *call)
{
    return arena_format(arena, "\"%s\" needs your own account, which is not connected yet.",
                        call->caller.service->name);
}

static const char *instructions(struct arena *arena, const char *reason, const char *link)
{
    return arena_format(arena,
                        "%s Open %s in a browser to connect it, then try again. Never put a key or "
                        "a password in this conversation.",
                        reason, link);
}

struct outcome unconnected_outcome(struct arena *arena, const struct call *call, const char *reason)
{
    const char *link = unconnected_link(arena, call->backend);
    reason = reason ? reason : usual_reason(arena, call);
    const char *text = instructions(arena, reason, link);
    if (may_elicit(call) && call->caller.era == ERA_HANDSHAKE)
        return elicitation_error(arena, link, reason, text);
    if (may_elicit(call) && next_question(call))
        return input_required(arena, link, reason, next_question(call));
    if (text_equal(call->method, "tools/call"))
        return tool_result(arena, text, true);
    return (struct outcome){.error = {RPC_INTERNAL_ERROR, text, SLICE_ABSENT}};
}

void unconnected_call(struct call *call)
{
    struct arena arena = {0};
    const struct list_method *list = list_method_of(call);
    struct outcome outcome = {0};
    if (list) {
        outcome.result = slice_of(list->result);
    } else if (text_equal(call->requirement.tool, CONNECT_TOOL)) {
        const char *link = unconnected_link(&arena, call->backend);
        outcome =
            tool_result(&arena, instructions(&arena, usual_reason(&arena, call), link), false);
    } else {
        outcome = unconnected_outcome(&arena, call, NULL);
    }
    call->finish(call, &outcome);
    arena_free(&arena);
}

bool unconnected_answer_promised_list(struct call *call, const struct catalogue *catalogue)
{
    const struct list_method *list = list_method_of(call);
    if (!list || !list->capability || !catalogue ||
        catalogue_declares(catalogue, list->capability, NULL))
        return false;
    call->finish(call, &(struct outcome){.result = slice_of(list->result)});
    return true;
}
