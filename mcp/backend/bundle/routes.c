/*
 * A look-up has up to two rounds. The first surveys the members, if a message has a name that needs
 * their claims. The second gets the catalogue of each message's member.
 */
#include "mcp/backend/bundle/routes.h"

#include "core/policy/bundled_name.h"
#include "mcp/backend/base/task_ids.h"
#include "mcp/backend/bundle/claims.h"
#include "mcp/backend/bundle/description.h"
#include "mcp/backend/bundle/subject.h"
#include "mcp/backend/bundle/survey.h"

#define SURVEY_WAIT_MS 2000
#define PROMPT_PAGES_MAX 1000

struct routes {
    struct lookup *lookup;
    struct member_route items[];
};

/* The data of one part in the second round. */
struct routing {
    struct member_route *route;
    const struct message *message;
    enum subject_kind kind;
    const char *name; /* as the client sent it */
    size_t pages;
};

static bool is_bundled_as(struct part *part, const char *own_name, const char *name)
{
    struct arena arena = {0};
    const struct service *bundle = part->fanout->caller->service;
    bool same = own_name && text_equal(bundled_name(&arena, bundle, part->member, own_name), name);
    arena_free(&arena);
    return same;
}

static void take_tool(struct part *part, const struct catalogue *catalogue)
{
    const struct routing *routing = part->data;
    struct member_route *route = routing->route;
    struct arena *arena = &part->fanout->arena;
    const struct catalogue_tool *tool = catalogue_find_tool(catalogue, route->name);
    bool may_be_shortened = !tool && bundled_name_ends_in_digest(routing->name);
    for (size_t i = 0; may_be_shortened && !tool && i < catalogue->tool_count; i++)
        if (is_bundled_as(part, catalogue->tools[i].name, routing->name))
            tool = &catalogue->tools[i];
    if (!tool)
        return;
    struct catalogue_tool *copy = arena_new(arena, sizeof(*copy));
    *copy = (struct catalogue_tool){arena_string(arena, tool->name), tool->read_only,
                                    arena_slice(arena, tool->definition)};
    route->name = copy->name;
    route->catalogue.tools = copy;
    route->catalogue.tool_count = 1;
}

/* If no prompt was shortened to that name, it is the member's own, which may end in digits too. */
static void take_prompts(struct part *part, const struct outcome *outcome)
{
    struct routing *routing = part->data;
    struct slice rest = span_inside(span_get(outcome->result, "prompts"));
    struct arena arena = {0};
    bool found = false;
    for (struct slice prompt; !found && span_next_element(&rest, &prompt);) {
        const char *own_name = span_text(&arena, span_get(prompt, "name"));
        found = is_bundled_as(part, own_name, routing->name);
        if (found)
            routing->route->name = arena_string(&part->fanout->arena, own_name);
    }
    arena_free(&arena);
    struct slice cursor = span_get(outcome->result, "nextCursor");
    if (!found && span_type(cursor) == SPAN_STRING && ++routing->pages < PROMPT_PAGES_MAX)
        part_list(part, "prompts/list", cursor, take_prompts);
    else
        part_finish(part);
}

static void take_catalogue(struct part *part, const struct catalogue *catalogue)
{
    const struct routing *routing = part->data;
    struct member_route *route = routing->route;
    struct fanout *fanout = part->fanout;
    route->catalogue.era = catalogue->era;
    route->catalogue.unconnected = catalogue->unconnected;
    route->catalogue.capabilities = arena_slice(&fanout->arena, catalogue->capabilities);
    if (routing->kind == SUBJECT_TOOL)
        take_tool(part, catalogue);

    /* The bundle declares completions for all of its members. */
    if (text_equal(routing->message->method, "completion/complete") &&
        !catalogue_declares(catalogue, "completions", NULL)) {
        route->outcome.result = SLICE("{\"completion\":{\"values\":[]}}");
    } else if (routing->kind == SUBJECT_PROMPT && bundled_name_ends_in_digest(routing->name)) {
        part_list(part, "prompts/list", SLICE_ABSENT, take_prompts);
        return;
    }
    /* The source is good for this turn of the loop, which is the one in which a lone part ends. */
    if (((const struct routes *)fanout->data)->lookup->message_count == 1)
        route->catalogue.source = catalogue->source;
    part_finish(part);
}

static void answer(struct fanout *fanout, const char *why)
{
    struct routes *routes = fanout->data;
    struct lookup *lookup = routes->lookup;
    lookup->backend_state = NULL;
    if (why) {
        backend_fail_lookup(lookup, why);
        return;
    }
    LIST_EACH (link, &fanout->parts) {
        const struct part *part = part_of(link);
        ((struct routing *)part->data)->route->outcome.error = part->error;
    }
    struct catalogue catalogue = description_fixed(fanout->bundle, fanout->caller);
    catalogue.routes = routes->items;
    lookup->ready(lookup, &catalogue, NULL);
}

static const struct bundle_member *find_member(struct fanout *fanout, struct routing *routing,
                                               struct slice name)
{
    const struct caller *caller = fanout->caller;
    const struct bundle_member *member = NULL;
    if (routing->kind == SUBJECT_TASK)
        return task_id_member(&fanout->arena, caller->service, name, &name);
    if (!routing->name)
        return NULL;
    if (routing->kind == SUBJECT_RESOURCE) {
        member = claims_find_uri(fanout->bundle, caller, routing->name);
        return member ? member : claims_sole_holder(fanout->bundle, caller);
    }
    member = bundled_name_member(caller->service, routing->name, &routing->route->name);
    if (!member && routing->kind == SUBJECT_TOOL && capabilities_have_apps(caller->capabilities))
        return claims_find_app_tool(fanout->bundle, caller, routing->name);
    return member;
}

/* None for a tool: the gate refuses that, in the words that it has for a hidden one. */
static struct rpc_error unknown(struct arena *arena, const struct caller *caller,
                                const struct routing *routing)
{
    static const char *const words[] = {
        [SUBJECT_PROMPT] = "Unknown prompt",
        [SUBJECT_RESOURCE] = "Resource not found",
        [SUBJECT_TASK] = NO_SUCH_TASK,
    };
    if (routing->kind == SUBJECT_TOOL)
        return (struct rpc_error){0};
    if (routing->kind == SUBJECT_TASK && caller->era == ERA_PER_REQUEST &&
        !capabilities_have_tasks(caller->capabilities))
        return capabilities_missing_error(arena, SLICE(CAPABILITIES_OF_TASKS));
    bool is_read = routing->name && text_equal(routing->message->method, "resources/read");
    return (struct rpc_error){
        .code = is_read ? RPC_RESOURCE_NOT_FOUND : RPC_INVALID_PARAMS,
        .message = arena_format(arena, "%s: %.200s", words[routing->kind],
                                routing->name ? routing->name : "its name must be a string"),
    };
}

/* A member of which the caller holds no scope is named to the gate, and is not asked. */
static void begin_route(struct fanout *fanout, const struct message *message,
                        struct member_route *route)
{
    struct subject subject = subject_of(message);
    if (subject.kind == SUBJECT_NONE || subject.kind == SUBJECT_SUBSCRIPTION)
        return;
    struct routing *routing = arena_new(&fanout->arena, sizeof(*routing));
    *routing =
        (struct routing){route, message, subject.kind, span_text(&fanout->arena, subject.name), 0};
    const struct bundle_member *member = find_member(fanout, routing, subject.name);
    if (!member) {
        route->outcome.error = unknown(&fanout->arena, fanout->caller, routing);
        return;
    }
    route->member = member->service;
    struct part *part = fanout_add(fanout, member);
    if (!part)
        return;
    part->data = routing;
    part_look_up(part, subject.kind == SUBJECT_TOOL ? NEED_CURRENT_TOOLS : NEED_IDENTITY,
                 take_catalogue);
}

static void begin_routes(struct bundle *bundle, struct lookup *lookup)
{
    struct fanout *fanout = fanout_new(bundle, lookup->caller, answer);
    struct routes *routes = arena_new(
        &fanout->arena, sizeof(*routes) + lookup->message_count * sizeof(routes->items[0]));
    routes->lookup = lookup;
    fanout->data = routes;
    lookup->backend_state = fanout;
    for (size_t i = 0; i < lookup->message_count && !fanout->stopped; i++)
        begin_route(fanout, &lookup->messages[i], &routes->items[i]);
    fanout_wait(fanout);
}

/* What the claims on record give for the names of a look-up, from the best to the worst. */
enum coverage {
    COVERAGE_NOT_NEEDED,
    COVERAGE_WHOLE,
    COVERAGE_LACKS_SUBSCRIPTION,
    COVERAGE_LACKS_MEMBER,
};

static enum coverage cover_name(struct bundle *bundle, const struct caller *caller,
                                enum subject_kind kind, const char *name)
{
    const char *rest;
    if (kind == SUBJECT_TOOL && bundled_name_member(caller->service, name, &rest))
        return COVERAGE_NOT_NEEDED;
    if (kind == SUBJECT_TOOL ? claims_find_app_tool(bundle, caller, name)
                             : claims_find_uri(bundle, caller, name))
        return COVERAGE_WHOLE;
    return kind == SUBJECT_SUBSCRIPTION ? COVERAGE_LACKS_SUBSCRIPTION : COVERAGE_LACKS_MEMBER;
}

static enum coverage cover_message(struct bundle *bundle, const struct caller *caller,
                                   const struct message *message)
{
    if (text_equal(message->method, "tools/call") && !capabilities_have_apps(caller->capabilities))
        return COVERAGE_NOT_NEEDED;
    struct subject subject = subject_of(message);
    struct slice rest = span_inside(subject.name);
    /* The watch has a limit on subscriptions, so a long list is not searched here. */
    if (subject.kind == SUBJECT_SUBSCRIPTION && span_next_element(&rest, &subject.name))
        return COVERAGE_LACKS_SUBSCRIPTION;
    if (subject.kind == SUBJECT_PROMPT || subject.kind == SUBJECT_TASK)
        return COVERAGE_NOT_NEEDED;
    struct arena arena = {0};
    const char *name = span_text(&arena, subject.name);
    enum coverage coverage =
        name ? cover_name(bundle, caller, subject.kind, name) : COVERAGE_NOT_NEEDED;
    arena_free(&arena);
    return coverage;
}

static enum coverage cover(struct bundle *bundle, const struct lookup *lookup)
{
    enum coverage worst = COVERAGE_NOT_NEEDED;
    for (size_t i = 0; i < lookup->message_count; i++) {
        enum coverage coverage = cover_message(bundle, lookup->caller, &lookup->messages[i]);
        worst = coverage > worst ? coverage : worst;
    }
    return worst;
}

static bool has_surveyed_enough(struct fanout *fanout)
{
    uint64_t age_ms = fanout_age_ms(fanout);
    return age_ms >= SURVEY_LONGEST_MS ||
           (age_ms >= SURVEY_WAIT_MS &&
            cover(fanout->bundle, fanout->data) != COVERAGE_LACKS_MEMBER);
}

static void surveyed(struct fanout *fanout, const char *why)
{
    struct lookup *lookup = fanout->data;
    lookup->backend_state = NULL;
    if (why) {
        backend_fail_lookup(lookup, why);
        return;
    }
    survey_end(fanout);
    begin_routes(fanout->bundle, lookup);
}

void routes_look_up(struct bundle *bundle, struct lookup *lookup)
{
    enum coverage coverage = cover(bundle, lookup);
    if (coverage == COVERAGE_NOT_NEEDED ||
        (coverage == COVERAGE_WHOLE && !survey_is_due(bundle, lookup->caller))) {
        begin_routes(bundle, lookup);
        return;
    }
    struct fanout *fanout = fanout_new(bundle, lookup->caller, surveyed);
    fanout->data = lookup;
    fanout->has_waited_enough = has_surveyed_enough;
    lookup->backend_state = fanout;
    survey_begin(fanout, coverage == COVERAGE_WHOLE ? SURVEY_DUE : SURVEY_ALL);
    fanout_wait(fanout);
}
