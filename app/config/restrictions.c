#include "app/config/restrictions.h"

#include "core/base/memory.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

/*
 * A place in the file is a path of keys with spaces between them. "*" is every key, and SERVER the
 * name of the server in question.
 */
static const struct server_list {
    const char *place;
    bool allows; /* it names the servers that are on */
} server_lists[] = {
    /* Gemini CLI */
    {"mcp allowed", true},
    {"mcp excluded", false},
    {"allowMCPServers", true},
    {"excludeMCPServers", false},
    /* Claude Code */
    {"allowedMcpServers", true},
    {"deniedMcpServers", false},
    {"disabledMcpServers", false},
    {"disabledMcpjsonServers", false},
    {"projects * disabledMcpServers", false},
};

static const struct tool_list {
    const char *place;
    const char *before; /* the server's name, in a tool's full name. NULL: names are plain */
    const char *after;
} tool_lists[] = {
    /* Gemini CLI, which has had three ways to name a tool */
    {"excludeTools", NULL, NULL},
    {"excludeTools", "", "__"},
    {"excludeTools", "mcp_", "_"},
    {"tools exclude", NULL, NULL},
    {"tools exclude", "", "__"},
    {"tools exclude", "mcp_", "_"},
    /* Claude Code */
    {"permissions deny", "mcp__", "__"},
    /* OpenCode */
    {"tools", "", "_"},
    {"permission", "", "_"},
    {"permissions", "", "_"},
    /* Zed */
    {"agent tool_permissions tools", "mcp:", ":"},
    {"agent profiles * context_servers SERVER tools", NULL, NULL},
};

static bool refuse_misplaced(struct reader *reader, const struct item *item, void *target)
{
    (void)target;
    return reader_fail(reader, item->key,
                       "\"%s\" would have no effect here; put it in each server that it is for",
                       item->name);
}

static bool read_switch(struct reader *reader, const struct item *item, void *target)
{
    enum span_type on = text_equal(item->name, "enabled") ? SPAN_TRUE : SPAN_FALSE;
    return span_type(item->value) == on || refuse_misplaced(reader, item, target);
}

/* As a list, "tools" is a service's own key. */
static bool read_client_rules(struct reader *reader, const struct item *item, void *target)
{
    if (text_equal(item->name, "tools") && span_type(item->value) == SPAN_ARRAY)
        return refuse_misplaced(reader, item, target);
    reader_warn(reader, item->key, "\"%s\" is ignored, except where it denies a server's tools",
                item->name);
    return true;
}

const struct setting restriction_settings[] = {
    {"excludeTools", read_elsewhere, 0},
    {"tools", read_client_rules, 0},
    {"permission", read_client_rules, 0},
    {"permissions", read_client_rules, 0},

    {"includeTools", refuse_misplaced, 0},
    {"disabledTools", refuse_misplaced, 0},
    {"toolScopes", refuse_misplaced, 0},
    {"scopeAllow", refuse_misplaced, 0},
    {"runAs", refuse_misplaced, 0},
    {"enabled", read_switch, 0},
    {"disabled", read_switch, 0},
    {"sandboxEnabled", read_switch, 0},
    {0},
};

struct search {
    struct reader *reader;
    const struct item *entry;
    size_t entry_count; /* where `entry` is the first of all */
    bool (*visit)(struct search *search, const struct item *list);

    const struct server_list *servers;
    bool is_off;
    const struct tool_list *tools;
    struct buffer globs; /* an array of const char * */
};

/* Visits everything at `place` below `value`, a repeated key's every value included. */
static bool visit_place(struct search *search, struct slice value, struct slice place)
{
    struct slice step;
    slice_next(&place, ' ', &step);
    const char *key =
        slice_is(step, "SERVER") ? search->entry->name : arena_text(search->reader->arena, step);
    struct span_member member;
    for (struct slice rest = span_inside(value); span_next_member(&rest, &member);) {
        if (span_type(member.value) == SPAN_NULL ||
            !(slice_is(step, "*") || span_is(member.key, key)))
            continue;
        if (!(place.data ? visit_place(search, member.value, place)
                         : search->visit(search, &(struct item){key, member.key, member.value})))
            return false;
    }
    return true;
}

/* Claude Code writes {"serverName": NAME}, and can also pick servers by their command or URL. */
static bool read_server_name(struct reader *reader, const struct item *item, void *target)
{
    struct item name = item_member(item->value, "serverName");
    if (span_type(item->value) == SPAN_OBJECT && !name.name)
        return reader_fail(reader, item->value, "postern can follow \"%s\" only by servers' names",
                           item->name);
    return read_text(reader, name.name ? &name : item, target);
}

static bool is_same_name(const char *listed, const struct item *entry)
{
    return slice_is_caseless(slice_trim(slice_of(listed)), entry->name);
}

static bool visit_names(struct search *search, const struct item *list)
{
    struct strings names;
    if (!read_strings_with(search->reader, list, read_server_name, &names))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        bool is_known = false;
        for (size_t j = 0; j < search->entry_count; j++)
            is_known |= is_same_name(names.items[i], &search->entry[j]);
        if (!is_known)
            reader_warn(search->reader, list->key,
                        "\"%s\" in \"%s\" switches nothing off: this file has no such server",
                        names.items[i], list->name);
    }
    return true;
}

bool restrictions_check_names(struct reader *reader, const struct item *entries, size_t count)
{
    struct search search = {
        .reader = reader, .entry = entries, .entry_count = count, .visit = visit_names};
    for (size_t i = 0; i < COUNT_OF(server_lists); i++)
        if (!server_lists[i].allows &&
            !visit_place(&search, reader->root, slice_of(server_lists[i].place)))
            return false;
    return true;
}

static bool visit_server_list(struct search *search, const struct item *list)
{
    struct strings names;
    if (!read_strings_with(search->reader, list, read_server_name, &names))
        return false;
    bool is_listed = false;
    for (size_t i = 0; i < names.count; i++)
        is_listed |= is_same_name(names.items[i], search->entry);
    if (is_listed != search->servers->allows && !search->is_off) {
        search->is_off = true;
        log_info(search->reader->log, "%s: \"%s\" is not served, since it is %sin \"%s\"",
                 reader_position(search->reader, list->key), search->entry->name,
                 is_listed ? "" : "not ", list->name);
    }
    return true;
}

bool restrictions_check_server(struct reader *reader, const struct item *entry, bool *is_off)
{
    struct search search = {
        .reader = reader,
        .entry = entry,
        .visit = visit_server_list,
        .is_off = span_type(span_get(entry->value, "disabled")) == SPAN_TRUE ||
                  span_type(span_get(entry->value, "enabled")) == SPAN_FALSE,
    };
    for (size_t i = 0; i < COUNT_OF(server_lists); i++) {
        search.servers = &server_lists[i];
        if (!visit_place(&search, reader->root, slice_of(search.servers->place)))
            return false;
    }
    *is_off = search.is_off;
    return true;
}

static void exclude(struct search *search, const char *glob)
{
    buffer_append(&search->globs, (struct slice){(const char *)&glob, sizeof glob});
}

/*
 * `rule` is a glob over full names. Wherever its start matches the server's prefix, its remainder
 * is a glob over the server's own names for its tools. The server's name alone denies them all.
 */
static void deny_under_name(struct search *search, const char *rule, const char *name)
{
    struct arena *arena = search->reader->arena;
    const char *server = arena_format(arena, "%s%s", search->tools->before, name);
    const char *prefix = arena_format(arena, "%s%s", server, search->tools->after);
    if (text_equal(rule, server))
        exclude(search, "*");
    char *start = arena_new(arena, strlen(rule) + 1);
    for (size_t i = 0; rule[i]; i++) {
        start[i] = rule[i];
        if (fnmatch(start, prefix, 0) == 0)
            exclude(search, rule[i] == '*' ? rule + i : rule + i + 1);
    }
}

/* Most clients put "_" for what a model's API does not allow in the name of a tool. */
static const char *as_models_see_it(struct arena *arena, const char *name)
{
    char *safe = arena_string(arena, name);
    for (char *letter = safe; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && *letter != '-')
            *letter = '_';
    return safe;
}

static void deny(struct search *search, struct slice rule_span)
{
    struct reader *reader = search->reader;
    const char *name = search->entry->name;
    const char *rule = span_text(reader->arena, rule_span);
    if (!rule)
        return;
    if (!search->tools->before) {
        exclude(search, rule);
        return;
    }
    size_t known = search->globs.length;
    deny_under_name(search, rule, name);
    if (search->globs.length == known)
        deny_under_name(search, rule, as_models_see_it(reader->arena, name));
    if (search->globs.length > known)
        log_info(reader->log, "%s: the tools of \"%s\" that \"%s\" matches are left out",
                 reader_position(reader, rule_span), name, rule);
}

static bool is_denial(struct slice verdict)
{
    return span_type(verdict) == SPAN_FALSE || span_is(verdict, "deny") ||
           span_is(span_get(verdict, "*"), "deny") || span_is(span_get(verdict, "default"), "deny");
}

/* A list has names, {"action": NAME, "effect": VERDICT} or NAME: VERDICT. */
static bool visit_tool_list(struct search *search, const struct item *list)
{
    if (span_is(list->value, "deny"))
        exclude(search, "*");
    else
        deny(search, list->value);
    struct slice element;
    for (struct slice rest = span_inside(list->value); span_next_element(&rest, &element);)
        deny(search,
             is_denial(span_get(element, "effect")) ? span_get(element, "action") : element);
    struct span_member member;
    for (struct slice rest = span_inside(list->value); span_next_member(&rest, &member);)
        if (is_denial(member.value))
            deny(search, member.key);
    return true;
}

void restrictions_exclude_tools(struct reader *reader, const struct item *entry,
                                struct service *service)
{
    struct search search = {.reader = reader, .entry = entry, .visit = visit_tool_list};
    for (size_t i = 0; i < service->exclude_tools.count; i++)
        exclude(&search, service->exclude_tools.items[i]);
    for (size_t i = 0; i < COUNT_OF(tool_lists); i++) {
        search.tools = &tool_lists[i];
        visit_place(&search, reader->root, slice_of(search.tools->place));
    }
    const char **globs = arena_new(reader->arena, search.globs.length);
    memcpy(globs, buffer_text(&search.globs), search.globs.length);
    service->exclude_tools = (struct strings){globs, search.globs.length / sizeof *globs};
    buffer_free(&search.globs);
}
