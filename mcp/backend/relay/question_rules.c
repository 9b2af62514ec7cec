#include "mcp/backend/relay/question_rules.h"

#include "core/base/map.h"
#include "core/crypto/random.h"
#include "core/json/write.h"

#define ELICITATION "elicitation/create"
#define SAMPLING "sampling/createMessage"
#define ROOTS "roots/list"

bool question_is_common(const char *method)
{
    return text_equal(method, ELICITATION) || text_equal(method, SAMPLING) ||
           text_equal(method, ROOTS);
}

static bool has(struct slice object, const char *key)
{
    return span_type(span_get(object, key)) == SPAN_OBJECT;
}

static bool is_url_mode(struct slice params)
{
    return span_is(span_get(params, "mode"), "url");
}

static struct slice lacking_for_elicitation(struct slice declared, struct slice params)
{
    struct slice modes = span_get(declared, "elicitation");
    if (is_url_mode(params))
        return has(modes, "url") ? SLICE_ABSENT : SLICE("{\"elicitation\":{\"url\":{}}}");
    /* Naming no mode means forms alone. */
    if (has(modes, "form") || (span_type(modes) == SPAN_OBJECT && !has(modes, "url")))
        return SLICE_ABSENT;
    return SLICE("{\"elicitation\":{\"form\":{}}}");
}

static struct slice lacking_for_sampling(struct slice declared, struct slice params)
{
    bool with_tools =
        span_type(span_get(params, "tools")) == SPAN_ARRAY || has(params, "toolChoice");
    if (with_tools && !has(span_get(declared, "sampling"), "tools"))
        return SLICE("{\"sampling\":{\"tools\":{}}}");
    return has(declared, "sampling") ? SLICE_ABSENT : SLICE("{\"sampling\":{}}");
}

struct slice capabilities_lacking(struct slice declared, const char *method, struct slice params)
{
    if (text_equal(method, ELICITATION))
        return lacking_for_elicitation(declared, params);
    if (text_equal(method, SAMPLING))
        return lacking_for_sampling(declared, params);
    if (text_equal(method, ROOTS) && !has(declared, "roots"))
        return SLICE("{\"roots\":{}}");
    return SLICE_ABSENT;
}

bool question_is_withheld(const struct service *service, const char *method)
{
    return text_equal(method, ROOTS) && !service->backend.relay_roots;
}

/* The blocks of a sampling message, whose content is one of them or a list. */
struct blocks {
    struct slice single;
    struct slice rest;
};

static struct blocks blocks_of(struct slice message)
{
    struct slice content = span_get(message, "content");
    if (span_type(content) == SPAN_ARRAY)
        return (struct blocks){.rest = span_inside(content)};
    return (struct blocks){.single = content};
}

static bool next_block(struct blocks *blocks, struct slice *block)
{
    *block = blocks->single;
    blocks->single = SLICE_ABSENT;
    return block->data || span_next_element(&blocks->rest, block);
}

static bool is_of_type(struct slice block, const char *type)
{
    return span_is(span_get(block, "type"), type);
}

/* Crosses off the uses that `message` answers, and then enters its own. */
static const char *pair_tools(struct arena *arena, struct map *uses, struct slice message)
{
    size_t results = 0;
    size_t count = 0;
    struct slice block;
    for (struct blocks blocks = blocks_of(message); next_block(&blocks, &block); count++) {
        if (!is_of_type(block, "tool_result"))
            continue;
        struct slice id = span_bytes(arena, span_get(block, "toolUseId"));
        if (!id.data || !map_get(uses, id))
            return "A tool_result answers no tool_use of the message before it";
        map_remove(uses, id);
        results++;
    }
    if (results > 0 && results < count)
        return "A message with a tool_result may hold nothing else";
    if (uses->count > 0)
        return "A tool_use has no tool_result in the message after it";
    for (struct blocks blocks = blocks_of(message); next_block(&blocks, &block);) {
        struct slice id = span_bytes(arena, span_get(block, "id"));
        if (id.data && is_of_type(block, "tool_use"))
            map_put(uses, id, uses);
    }
    return NULL;
}

const char *question_problem(const char *method, struct slice params)
{
    if (!text_equal(method, SAMPLING))
        return NULL;
    struct arena arena = {0};
    struct map uses = {0};
    const char *problem = NULL;
    struct slice rest = span_inside(span_get(params, "messages"));
    for (struct slice message; !problem && span_next_element(&rest, &message);)
        problem = pair_tools(&arena, &uses, message);
    if (!problem)
        problem = pair_tools(&arena, &uses, SLICE_ABSENT);
    map_free(&uses);
    arena_free(&arena);
    return problem;
}

/* Servers older than sampling.context ask for context regardless; it is only ever a hint. */
static bool asks_undeclared_context(const struct caller *caller, const char *method,
                                    struct slice params)
{
    return text_equal(method, SAMPLING) &&
           !has(span_get(caller->capabilities, "sampling"), "context") &&
           !span_is(span_get(params, "includeContext"), "none");
}

void question_write_params(struct buffer *out, const char *key, const struct caller *caller,
                           const char *method, struct slice params)
{
    static const char *const context[] = {"includeContext", NULL};
    if (span_type(params) != SPAN_OBJECT)
        return;
    write_object(out, key);
    write_members(out, params, asks_undeclared_context(caller, method, params) ? context : NULL);
    /* The handshake era requires an id that the per-request era has dropped. */
    if (caller->era == ERA_HANDSHAKE && text_equal(method, ELICITATION) && is_url_mode(params) &&
        !span_get(params, "elicitationId").data) {
        struct arena arena = {0};
        write_text(out, "elicitationId", random_id(&arena, ""));
        arena_free(&arena);
    }
    write_object_end(out);
}

bool answer_fits(const char *method, struct slice result)
{
    struct slice action = span_get(result, "action");
    if (text_equal(method, ELICITATION))
        return span_is(action, "accept") || span_is(action, "decline") || span_is(action, "cancel");
    if (text_equal(method, SAMPLING))
        return span_type(span_get(result, "role")) == SPAN_STRING &&
               span_get(result, "content").data;
    return span_type(span_get(result, "roots")) == SPAN_ARRAY;
}
