#include "app/config/reader.h"

#include "app/config/text.h"
#include "core/base/map.h"
#include "core/base/suggest.h"
#include "mcp/backend/sandbox/request.h"

#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Far above any sensible size or duration, and far below what could overflow a sum of them. */
#define NUMBER_MAX INT32_MAX

const char *reader_position(struct reader *reader, struct slice at)
{
    struct text_position position =
        config_text_position(reader->text, (size_t)(at.data - reader->json.data));
    return arena_format(reader->arena, "%s:%zu:%zu", reader->path, position.line, position.column);
}

bool reader_fail(struct reader *reader, struct slice at, const char *format, ...)
{
    struct error what;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what.message, sizeof what.message, format, arguments);
    va_end(arguments);
    return error_set(reader->error, "%s: %s", reader_position(reader, at), what.message);
}

void reader_warn(struct reader *reader, struct slice at, const char *format, ...)
{
    struct error what;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what.message, sizeof what.message, format, arguments);
    va_end(arguments);
    log_warning(reader->log, "%s: %s", reader_position(reader, at), what.message);
}

static bool is_codex_toml(const struct reader *reader)
{
    return slice_ends_with(slice_of(reader->path), ".toml") ||
           memmem(reader->text.data, reader->text.length, "[mcp_servers", strlen("[mcp_servers"));
}

struct slice reader_open(struct reader *reader)
{
    reader->text = config_text_load(reader->arena, reader->path, reader->error);
    if (!reader->text.data)
        return SLICE_ABSENT;
    reader->json = config_text_to_json(reader->arena, reader->text);
    struct scan_error problem = {0};
    reader->root = json_scan(reader->json, &problem);
    if (!slice_trim(reader->text).length)
        problem.reason = "the file is empty";
    else if (slice_starts_with(slice_trim(reader->text), "```"))
        problem.reason = "remove the lines with ```, which are Markdown";
    if (!reader->root.data && is_codex_toml(reader))
        error_set(reader->error,
                  "%s is TOML, as Codex writes it, and postern reads JSON. Write each "
                  "[mcp_servers.NAME] in a JSON file as { \"mcpServers\": { \"NAME\": { "
                  "\"command\": ..., \"args\": [...], \"env\": {...} } } }. Its enabled_tools are "
                  "\"includeTools\", disabled_tools \"excludeTools\" and http_headers \"headers\"",
                  reader->path);
    else if (!reader->root.data)
        reader_fail(reader, slice_after(reader->json, problem.offset), "this is not JSON: %s",
                    problem.reason);
    return reader->root;
}

struct slice reader_load_secret(struct reader *reader, const char *path, struct error *error)
{
    sandbox_list_add(reader->arena, &reader->secret_files, path);
    return config_text_load(reader->arena, path, error);
}

struct item item_member(struct slice object, const char *name)
{
    struct span_member member;
    for (struct slice rest = span_inside(object); span_next_member(&rest, &member);)
        if (span_is(member.key, name) && span_type(member.value) != SPAN_NULL)
            return (struct item){name, member.key, member.value};
    return (struct item){0};
}

bool reader_members(struct reader *reader, const struct item *object, struct item **members,
                    size_t *count)
{
    *members = NULL;
    *count = 0;
    if (span_type(object->value) != SPAN_OBJECT)
        return reader_fail(reader, object->value, "\"%s\" must be an object: { ... }",
                           object->name);
    struct span_member member;
    size_t total = 0;
    for (struct slice rest = span_inside(object->value); span_next_member(&rest, &member);)
        total++;
    *members = arena_array(reader->arena, total, sizeof **members);

    struct map seen = {0};
    bool valid = true;
    for (struct slice rest = span_inside(object->value);
         valid && span_next_member(&rest, &member);) {
        struct item *item = &(*members)[(*count)++];
        *item = (struct item){span_text(reader->arena, member.key), member.key, member.value};
        if (!item->name)
            valid = reader_fail(reader, member.key, "this key is not valid text");
        else if (map_get(&seen, slice_of(item->name)))
            valid = reader_fail(reader, member.key, "\"%s\" is given twice", item->name);
        else
            map_put(&seen, slice_of(item->name), item);
    }
    map_free(&seen);
    return valid;
}

static bool handle_unknown_key(struct reader *reader, const struct item *member,
                               const struct setting *table, const char *where)
{
    struct suggestion suggestion = {.typed = member->name};
    for (const struct setting *setting = table; setting->key; setting++)
        if (setting->read)
            suggestion_consider(&suggestion, setting->key);
    const char *unknown = arena_format(reader->arena, "unknown key \"%s\"%s%s", member->name,
                                       where ? " in " : "", where ? where : "");
    if (suggestion.nearest)
        return reader_fail(reader, member->key, "%s; did you mean \"%s\"?", unknown,
                           suggestion.nearest);
    if (where)
        return reader_fail(reader, member->key, "%s; remove it if postern need not act on it",
                           unknown);
    reader_warn(reader, member->key, "%s is ignored", unknown);
    return true;
}

const struct setting *setting_find(const struct setting *table, const char *key)
{
    while (table->key && !text_equal(table->key, key))
        table++;
    return table->key ? table : NULL;
}

bool reader_fill_member(struct reader *reader, const struct item *member,
                        const struct setting *table, void *target, const char *where)
{
    const struct setting *setting = setting_find(table, member->name);
    if (!setting)
        return handle_unknown_key(reader, member, table, where);
    return !setting->read || setting->read(reader, member, (char *)target + setting->offset);
}

bool reader_fill(struct reader *reader, const struct item *object, const struct setting *table,
                 void *target, const char *where)
{
    struct item *members = NULL;
    size_t count = 0;
    bool valid = reader_members(reader, object, &members, &count);
    for (size_t i = 0; valid && i < count; i++)
        valid = reader_fill_member(reader, &members[i], table, target, where);
    return valid;
}

const char *reader_resolve_path(struct reader *reader, const char *path)
{
    const char *home = getenv("HOME");
    if (home && slice_starts_with(slice_of(path), "~/"))
        return arena_format(reader->arena, "%s%s", home, path + 1);
    if (path[0] == '/')
        return path;
    return arena_format(reader->arena, "%s/%s", dirname(arena_string(reader->arena, reader->path)),
                        path);
}

bool reader_choose(struct reader *reader, const struct item *item, const char *choices,
                   size_t *index)
{
    struct strings names = strings_split(reader->arena, choices);
    for (*index = 0; *index < names.count; ++*index)
        if (span_is(item->value, names.items[*index]))
            return true;
    return reader_fail(reader, item->value, "\"%s\" must be one of \"%s\"", item->name,
                       strings_join(reader->arena, names, "\", \""));
}

bool read_item(struct reader *reader, const struct item *item, void *target)
{
    struct item *kept = target;
    if (span_type(item->value) == SPAN_NULL)
        return true;
    if (kept->name)
        return reader_fail(reader, item->key, "\"%s\" and \"%s\" mean the same; keep one",
                           kept->name, item->name);
    *kept = *item;
    return true;
}

bool read_elsewhere(struct reader *reader, const struct item *item, void *target)
{
    (void)reader;
    (void)item;
    (void)target;
    return true;
}

bool read_boolean(struct reader *reader, const struct item *item, void *target)
{
    enum span_type type = span_type(item->value);
    *(bool *)target = type == SPAN_TRUE;
    return type == SPAN_TRUE || type == SPAN_FALSE ||
           reader_fail(reader, item->value, "\"%s\" must be true or false, without quotes",
                       item->name);
}

static bool read_number(struct reader *reader, const struct item *item, int64_t least,
                        int64_t *number)
{
    return (span_integer(item->value, number) && *number >= least && *number <= NUMBER_MAX) ||
           reader_fail(reader, item->value, "\"%s\" must be a whole number from %d to %d",
                       item->name, (int)least, NUMBER_MAX);
}

bool read_count(struct reader *reader, const struct item *item, void *target)
{
    return read_number(reader, item, 0, target);
}

bool read_positive(struct reader *reader, const struct item *item, void *target)
{
    return read_number(reader, item, 1, target);
}

bool read_text(struct reader *reader, const struct item *item, void *target)
{
    const char *text = span_text(reader->arena, item->value);
    *(const char **)target = text ? text : "";
    return (text && *text) ||
           reader_fail(reader, item->value, "\"%s\" takes text in quotes, not empty", item->name);
}

bool read_path(struct reader *reader, const struct item *item, void *target)
{
    const char **path = target;
    if (!read_text(reader, item, path))
        return false;
    *path = reader_resolve_path(reader, *path);
    return true;
}

bool read_list(struct reader *reader, const struct item *item, setting_reader *read_element,
               size_t element_size, void **elements, size_t *count)
{
    struct item element = *item;
    bool is_list = span_type(item->value) == SPAN_ARRAY;
    *count = is_list ? 0 : 1;
    for (struct slice rest = span_inside(item->value);
         is_list && span_next_element(&rest, &element.value);)
        ++*count;
    char *next = *elements = arena_array(reader->arena, *count, element_size);
    if (!is_list)
        return read_element(reader, item, next);
    for (struct slice rest = span_inside(item->value); span_next_element(&rest, &element.value);
         next += element_size)
        if (!read_element(reader, &element, next))
            return false;
    return true;
}

bool read_strings_with(struct reader *reader, const struct item *item, setting_reader *read_element,
                       struct strings *strings)
{
    void *items = NULL;
    bool valid = read_list(reader, item, read_element, sizeof(char *), &items, &strings->count);
    strings->items = items;
    return valid;
}

bool read_strings(struct reader *reader, const struct item *item, void *target)
{
    return read_strings_with(reader, item, read_text, target);
}

bool read_words(struct reader *reader, const struct item *item, struct strings *words)
{
    if (!read_strings(reader, item, words))
        return false;
    *words = strings_split(reader->arena, strings_join(reader->arena, *words, " "));
    return true;
}
