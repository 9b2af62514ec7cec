#include "mcp/backend/bundle/lists.h"

#include "core/json/write.h"
#include "core/policy/bundled_name.h"
#include "mcp/backend/bundle/fanout.h"
#include "mcp/gate/authorize_call.h"

#include <string.h>

#define WAIT_MS 2500
#define LATE_MS 30000 /* for this long after a member was late, it gets one tick */

/* A page ends with the member that fills it. Clients that follow no cursor get this many. */
#define PAGE_ENTRIES 1000

struct list_kind {
    const char *method;
    const char *key;
    const char *capability;
    unsigned change;
};

static const struct list_kind kinds[] = {
    {"tools/list", "tools", "tools", CHANGE_TOOLS},
    {"prompts/list", "prompts", "prompts", CHANGE_PROMPTS},
    {"resources/list", "resources", "resources", CHANGE_RESOURCES},
    {"resources/templates/list", "resourceTemplates", "resources", CHANGE_RESOURCES},
    {"tasks/list", "tasks", "tasks", 0},
};

struct page {
    const struct list_kind *kind;
    size_t entries;                      /* that the parts have so far */
    const struct bundle_member *unasked; /* the first member left for a later page, or NULL */
};

/* The data of one part, whose `kept` has its entries, with commas between them. */
struct section {
    struct slice from; /* REST of the cursor, as a string span; or absent */
    struct slice next; /* likewise, for the next page */
    size_t entries;
};

static struct page *page_of(const struct part *part)
{
    return part->fanout->data;
}

static struct member_record *record_of(const struct part *part)
{
    struct bundle_client *client = bundle_client(part->fanout->bundle, &part->caller.principal);
    return bundle_record(client, part->member->service->name);
}

/* `own_name` is NULL for an entry that keeps its name. */
static void add_entry(struct part *part, struct slice entry, const char *own_name)
{
    struct buffer *out = &part->kept;
    ((struct section *)part->data)->entries++;
    page_of(part)->entries++;
    if (!own_name) {
        write_span(out, NULL, entry);
        return;
    }
    struct arena arena = {0};
    write_object(out, NULL);
    write_text(out, "name",
               bundled_name(&arena, part->fanout->caller->service, part->member, own_name));
    write_members(out, entry, (const char *[]){"name", NULL});
    write_object_end(out);
    arena_free(&arena);
}

static void finish(struct part *part)
{
    if (part_may_keep(part, part->kept.length))
        part_finish(part);
    else
        buffer_free(&part->kept);
}

/* A catalogue's tools are sorted by name. */
static void take_tools(struct part *part, const struct catalogue *catalogue)
{
    struct section *section = part->data;
    struct arena *arena = &part->fanout->arena;
    const char *from = span_text(arena, section->from);
    for (size_t i = 0; i < catalogue->tool_count && !section->next.data; i++) {
        const struct catalogue_tool *tool = &catalogue->tools[i];
        if ((from && strcmp(tool->name, from) < 0) ||
            (i > 0 && text_equal(tool->name, catalogue->tools[i - 1].name)) ||
            !authorize_bundled_listing(part->fanout->caller->service, &part->caller, tool))
            continue;
        if (section->entries < PAGE_ENTRIES)
            add_entry(part, tool->definition, tool->name);
        else
            section->next = arena_slice(arena, span_get(tool->definition, "name"));
    }
    finish(part);
}

static void take_entries(struct part *part, const struct outcome *outcome)
{
    struct section *section = part->data;
    const struct list_kind *kind = page_of(part)->kind;
    if (!outcome->result.data) {
        part_fail(part, &outcome->error);
        return;
    }
    struct slice rest = span_inside(span_get(outcome->result, kind->key));
    for (struct slice entry; span_next_element(&rest, &entry);) {
        struct arena arena = {0};
        bool is_prompt = kind->change == CHANGE_PROMPTS;
        const char *own_name = is_prompt ? span_text(&arena, span_get(entry, "name")) : NULL;
        if (span_type(entry) == SPAN_OBJECT && (own_name || !is_prompt))
            add_entry(part, entry, own_name);
        arena_free(&arena);
    }
    /* A member that repeats its cursor would keep the client from the later members. */
    struct slice next = span_get(outcome->result, "nextCursor");
    if (span_type(next) == SPAN_STRING && !slice_equal(next, section->from))
        section->next = arena_slice(&part->fanout->arena, next);
    finish(part);
}

static void take_identity(struct part *part, const struct catalogue *catalogue)
{
    const struct list_kind *kind = page_of(part)->kind;
    if (catalogue_declares(catalogue, kind->capability, NULL))
        part_list(part, kind->method, ((struct section *)part->data)->from, take_entries);
    else
        part_finish(part);
}

static bool has_waited_enough(struct fanout *fanout)
{
    bool only_late_ones = true;
    LIST_EACH (link, &fanout->parts)
        if (part_of(link)->state == PART_OPEN)
            only_late_ones &=
                record_of(part_of(link))->late_until > backend_now(&fanout->bundle->backend);
    return fanout_age_ms(fanout) >= (only_late_ones ? TICK_MS : WAIT_MS);
}

/* Any other error says that the member has no such list. */
static bool is_missing(const struct part *part)
{
    return part->state == PART_OPEN || part->error.code == RPC_INTERNAL_ERROR;
}

static void note_outcome(const struct part *part)
{
    struct backend *backend = &part->fanout->bundle->backend;
    struct member_record *record = record_of(part);
    const struct list_kind *kind = page_of(part)->kind;
    if (!is_missing(part) || !kind->change) {
        record->left_out &= ~kind->change;
        return;
    }
    if (!record->left_out) {
        record->left_out_since = backend_now(backend);
        log_info(backend->all->environment->log, "%s: %s went out without \"%s\": %s",
                 backend->service->name, kind->method, part->member->service->name,
                 part->error.message ? part->error.message : "it is slow");
    }
    if (part->state == PART_OPEN && record->late_until <= backend_now(backend))
        record->late_until = backend_now(backend) + LATE_MS;
    record->left_out |= kind->change;
    bundle_probe_later(part->fanout->bundle, record);
}

/* `rest` is a string span, or absent. A service's name needs no escape. */
static struct slice cursor_for(struct arena *arena, const struct bundle_member *member,
                               struct slice rest)
{
    const char *name = member->service->name;
    if (!rest.data)
        return slice_of(arena_format(arena, "\"%s\"", name));
    return slice_of(arena_format(arena, "\"%s/%.*s", name, (int)rest.length - 1, rest.data + 1));
}

/* Writes the entries of the page, and returns the cursor of the next or else absent. */
static struct slice write_entries(struct buffer *out, struct fanout *fanout)
{
    const struct page *page = fanout->data;
    size_t entries = 0;
    LIST_EACH (link, &fanout->parts) {
        const struct part *part = part_of(link);
        const struct section *section = part->data;
        if (entries >= PAGE_ENTRIES)
            return cursor_for(&fanout->arena, part->member, SLICE_ABSENT);
        note_outcome(part);
        if (part->state != PART_DONE)
            continue;
        if (section->entries > 0)
            write_span(out, NULL, buffer_slice(&part->kept));
        entries += section->entries;
        if (section->next.data)
            return cursor_for(&fanout->arena, part->member, section->next);
    }
    return page->unasked ? cursor_for(&fanout->arena, page->unasked, SLICE_ABSENT) : SLICE_ABSENT;
}

static void answer(struct fanout *fanout, const char *why)
{
    if (why) {
        backend_fail_call(fanout->call, why);
        return;
    }
    struct buffer result = {0};
    write_object(&result, NULL);
    write_array(&result, ((struct page *)fanout->data)->kind->key);
    struct slice next = write_entries(&result, fanout);
    write_array_end(&result);
    write_span(&result, "nextCursor", next);
    write_object_end(&result);
    fanout->call->finish(fanout->call, &(struct outcome){.result = buffer_slice(&result)});
    buffer_free(&result);
}

/* The member at which the page begins, or NULL for a cursor that is not ours. */
static const struct bundle_member *read_cursor(struct arena *arena, const struct call *call,
                                               struct slice *from)
{
    const struct service *service = call->caller.service;
    struct slice cursor = span_get(call->params, "cursor");
    if (span_type(cursor) <= SPAN_NULL)
        return service->members;
    struct slice rest = span_bytes(arena, cursor);
    struct slice name;
    if (!slice_next(&rest, '/', &name))
        return NULL;
    struct buffer span = {0};
    write_bytes(&span, NULL, rest);
    *from = rest.data ? arena_slice(arena, buffer_slice(&span)) : SLICE_ABSENT;
    buffer_free(&span);
    return service_member_named(service, arena_text(arena, name));
}

static void begin_sections(struct fanout *fanout, const struct bundle_member *first,
                           struct slice from)
{
    const struct service *service = fanout->caller->service;
    struct page *page = fanout->data;
    bool of_tools = page->kind->change == CHANGE_TOOLS;
    for (const struct bundle_member *member = first;
         member < service->members + service->member_count; member++) {
        /* While one member has pages left, the later ones would be asked for nothing. */
        if (page->entries >= PAGE_ENTRIES || (member > first && from.data && !of_tools)) {
            page->unasked = member;
            return;
        }
        struct part *part = fanout_add(fanout, member);
        if (!part)
            continue;
        struct section *section = arena_new(&fanout->arena, sizeof(*section));
        section->from = member == first ? from : SLICE_ABSENT;
        part->data = section;
        if (of_tools)
            part_look_up(part, NEED_KNOWN_TOOLS, take_tools);
        else
            part_look_up(part, NEED_IDENTITY, take_identity);
    }
}

bool lists_serve(struct bundle *bundle, struct call *call)
{
    const struct list_kind *kind = NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_equal(call->method, kinds[i].method))
            kind = &kinds[i];
    if (!kind)
        return false;
    struct fanout *fanout = fanout_new(bundle, &call->caller, answer);
    struct slice from = SLICE_ABSENT;
    const struct bundle_member *first = read_cursor(&fanout->arena, call, &from);
    if (!first) {
        fanout_stop(fanout);
        call->finish(call, &(struct outcome){.error.code = RPC_INVALID_PARAMS,
                                             .error.message = "The cursor is invalid"});
        return true;
    }
    struct page *page = arena_new(&fanout->arena, sizeof(*page));
    page->kind = kind;
    fanout->data = page;
    fanout->has_waited_enough = has_waited_enough;
    fanout->call = call;
    call->backend_state = fanout;
    call->only_reads = true;
    begin_sections(fanout, first, from);
    fanout_wait(fanout);
    return true;
}
