#include "mcp/param_headers.h"

#include "core/base/encoding.h"
#include "core/base/memory.h"
#include "mcp/keys.h"
#include "web/http.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MARK "x-mcp-header"
#define WRAPPER_START "=?base64?"
#define WRAPPER_END "?="
#define PARAM_HEADERS_MAX 64
#define SAFE_INTEGER_MAX 9007199254740991.0

const char *param_header_name_key(const char *method)
{
    static const struct {
        const char *method;
        const char *key;
    } named[] = {
        {"tools/call", "name"},  {"prompts/get", "name"},    {"resources/read", "uri"},
        {"tasks/get", "taskId"}, {"tasks/update", "taskId"}, {"tasks/cancel", "taskId"},
    };
    for (size_t i = 0; i < COUNT_OF(named); i++)
        if (strcmp(method, named[i].method) == 0)
            return named[i].key;
    return NULL;
}

struct search {
    struct arena *arena;
    struct param_header *found;
    size_t count;
    const char *problem;
};

static bool is_primitive(struct slice type)
{
    return span_is(type, "string") || span_is(type, "integer") || span_is(type, "boolean");
}

/* One primitive type, or a list of them that may also allow null. */
static bool has_primitive_type(struct slice schema)
{
    struct slice type = span_get(schema, "type");
    bool primitive = is_primitive(type);
    struct slice element;
    for (struct slice rest = span_inside(type); span_next_element(&rest, &element);) {
        if (is_primitive(element))
            primitive = true;
        else if (!span_is(element, "null"))
            return false;
    }
    return primitive;
}

static const char *add_param_header(struct search *search, struct slice schema, struct slice mark,
                                    struct slice value)
{
    const char *name = span_text(search->arena, mark);
    if (!name || !http_is_token(name))
        return MARK " is not a header name";
    if (!has_primitive_type(schema))
        return MARK " is on a property that is not a string, an integer or a boolean";
    if (++search->count > PARAM_HEADERS_MAX)
        return "too many properties have " MARK;

    const char *header = arena_format(search->arena, "Mcp-Param-%s", name);
    for (const struct param_header *other = search->found; other; other = other->next)
        if (strcasecmp(other->header, header) == 0)
            return "two properties have the same " MARK;

    struct param_header *param = arena_new(search->arena, sizeof *param);
    param->header = header;
    param->value = span_type(value) == SPAN_NULL ? SLICE_ABSENT : value;
    param->next = search->found;
    search->found = param;
    return NULL;
}

static bool may_hold_mark(struct slice json)
{
    return json.data && memmem(json.data, json.length, MARK, strlen(MARK));
}

/* Keywords whose value is an instance, where a key of that name marks nothing. */
static bool holds_data(struct slice key)
{
    return span_is(key, "const") || span_is(key, "default") || span_is(key, "enum") ||
           span_is(key, "examples");
}

enum place {
    PLACE_ROOT,
    PLACE_PROPERTY, /* reached from the root through "properties" alone */
    PLACE_ELSEWHERE,
};

static void search_schema(struct search *search, struct slice schema, struct slice value,
                          enum place place);

/* An argument that could be read two ways would let the header and the backend disagree. */
static void search_properties(struct search *search, struct slice properties, struct slice object,
                              enum place place)
{
    struct span_member property;
    for (struct slice rest = span_inside(properties);
         !search->problem && span_next_member(&rest, &property);) {
        if (!may_hold_mark(property.value))
            continue;
        const char *names[] = {span_text(search->arena, property.key), NULL};
        struct slice values[COUNT_OF(names)] = {{0}};
        search->problem = keys_read(search->arena, object, names, values);
        search_schema(search, property.value, values[0], place);
    }
}

/* `value` is the part of the arguments that `schema` describes. The scanner bounds the depth. */
static void search_schema(struct search *search, struct slice schema, struct slice value,
                          enum place place)
{
    if (search->problem || !may_hold_mark(schema))
        return;
    struct slice element;
    for (struct slice rest = span_inside(schema); span_next_element(&rest, &element);)
        search_schema(search, element, SLICE_ABSENT, PLACE_ELSEWHERE);

    struct span_member member;
    for (struct slice rest = span_inside(schema);
         !search->problem && span_next_member(&rest, &member);) {
        if (span_is(member.key, MARK)) {
            search->problem = place == PLACE_PROPERTY
                                  ? add_param_header(search, schema, member.value, value)
                                  : MARK " is not on a property that \"properties\" alone reaches";
        } else if (span_is(member.key, "properties")) {
            search_properties(search, member.value, value,
                              place == PLACE_ELSEWHERE ? place : PLACE_PROPERTY);
        } else if (!holds_data(member.key)) {
            search_schema(search, member.value, SLICE_ABSENT, PLACE_ELSEWHERE);
        }
    }
}

const char *param_headers_read(struct arena *arena, struct slice definition, struct slice arguments,
                               struct param_header **params)
{
    struct search search = {.arena = arena};
    if (may_hold_mark(definition))
        search_schema(&search, span_get(definition, "inputSchema"), arguments, PLACE_ROOT);
    *params = search.problem ? NULL : search.found;
    return search.problem;
}

static bool is_wrapped(struct slice text)
{
    return slice_starts_with(text, WRAPPER_START) &&
           slice_ends_with(slice_after(text, strlen(WRAPPER_START)), WRAPPER_END);
}

/* What HTTP carries unchanged (RFC 9110 §5.5). */
static bool is_plain(struct slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if ((text.data[i] < ' ' || text.data[i] > '~') && text.data[i] != '\t')
            return false;
    return slice_trim(text).length == text.length;
}

/* 42, 42.0 and 4.2e1 are one integer. */
static bool read_safe_integer(struct arena *arena, struct slice number, int64_t *integer)
{
    if (span_type(number) != SPAN_NUMBER)
        return false;
    double value = strtod(arena_text(arena, number), NULL);
    if (value < -SAFE_INTEGER_MAX || value > SAFE_INTEGER_MAX)
        return false;
    *integer = (int64_t)value;
    return (double)*integer == value;
}

/* What a header says for `value`, before any wrapping. */
static struct slice header_text(struct arena *arena, struct slice value)
{
    int64_t integer;
    if (read_safe_integer(arena, value, &integer))
        return slice_of(arena_format(arena, "%lld", (long long)integer));
    enum span_type type = span_type(value);
    if (type == SPAN_NUMBER || type == SPAN_TRUE || type == SPAN_FALSE)
        return arena_slice(arena, value);
    return span_bytes(arena, value);
}

const char *param_header_encode(struct arena *arena, struct slice value)
{
    struct slice text = header_text(arena, value);
    if (!text.data || (is_plain(text) && !is_wrapped(text)))
        return text.data;
    struct buffer wrapped = {0};
    buffer_append_text(&wrapped, WRAPPER_START);
    base64_encode(&wrapped, text);
    buffer_append_text(&wrapped, WRAPPER_END);
    const char *header = arena_text(arena, buffer_slice(&wrapped));
    buffer_free(&wrapped);
    return header;
}

/* Absent if the header is malformed. */
static struct slice decode(struct arena *arena, struct slice header)
{
    if (!is_wrapped(header))
        return is_plain(header) ? header : SLICE_ABSENT;
    struct slice inside = slice_after(header, strlen(WRAPPER_START));
    struct buffer bytes = {0};
    bool decoded = base64_decode(&bytes, slice_first(inside, inside.length - strlen(WRAPPER_END)));
    struct slice text = decoded ? arena_slice(arena, buffer_slice(&bytes)) : SLICE_ABSENT;
    buffer_free(&bytes);
    return text;
}

bool param_header_matches(struct arena *arena, const char *header, struct slice value)
{
    struct slice said = decode(arena, slice_of(header));
    if (said.data && span_type(value) == SPAN_NUMBER) {
        struct slice number = json_scan(said, NULL);
        said = span_type(number) == SPAN_NUMBER ? header_text(arena, number) : SLICE_ABSENT;
    }
    struct slice meant = header_text(arena, value);
    return said.data && meant.data && slice_equal(said, meant);
}
