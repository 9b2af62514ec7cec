/* Reading a request's headers. */
#include "web/http.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* A request is searched some thirty times, and most names differ in their first letter. */
bool http_header_is(const struct http_header *header, const char *name)
{
    return (header->name[0] | 0x20) == (name[0] | 0x20) && strcasecmp(header->name, name) == 0;
}

static const struct http_header *next_named(const struct http_header *header, const char *name)
{
    while (header && !http_header_is(header, name))
        header = header->next;
    return header;
}

const char *http_header(const struct http_request *request, const char *name)
{
    const struct http_header *header = next_named(request->headers, name);
    return header ? header->value : NULL;
}

struct http_list http_list_of(const struct http_request *request, const char *name, char separator)
{
    return (struct http_list){.header = request->headers, .name = name, .separator = separator};
}

bool http_list_next(struct http_list *list, struct slice *item)
{
    do {
        while (!slice_next(&list->rest, list->separator, item)) {
            const struct http_header *header = next_named(list->header, list->name);
            if (!header)
                return false;
            list->rest = slice_of(header->value);
            list->header = header->next;
        }
        *item = slice_trim(*item);
    } while (!item->length);
    return true;
}

/* A sibling host can plant a second cookie of the same name, so two values count as no cookie. */
const char *http_cookie(const struct http_request *request, const char *name)
{
    struct slice found = SLICE_ABSENT;
    struct slice pair;
    struct slice key;
    for (struct http_list list = http_list_of(request, "Cookie", ';');
         http_list_next(&list, &pair);) {
        if (!slice_next(&pair, '=', &key) || !pair.data || !slice_is(key, name))
            continue;
        if (found.data && !slice_equal(found, pair))
            return NULL;
        found = pair;
    }
    return arena_text(request->arena, found);
}

const char *http_credentials(const struct http_request *request, const char *scheme)
{
    const char *value = http_header(request, "Authorization");
    size_t length = strlen(scheme);
    if (!value || strncasecmp(value, scheme, length) != 0 ||
        (value[length] && value[length] != ' '))
        return NULL;
    return value + length + strspn(value + length, " ");
}

/* Takes the next ";name=value" off `rest`, without the quotes of a quoted value. */
static bool next_parameter(struct slice *rest, struct slice *name, struct slice *value)
{
    if (!slice_next(rest, ';', value) || !slice_next(value, '=', name))
        return false;
    *name = slice_trim(*name);
    *value = slice_trim(*value);
    if (value->length >= 2 && slice_starts_with(*value, "\"") && slice_ends_with(*value, "\""))
        *value = slice_after(slice_first(*value, value->length - 1), 1);
    return true;
}

/* Java libraries label every form ISO-8859-1. Its escapes must still decode to UTF-8. */
static bool is_readable_charset(struct slice charset, const char *media_type)
{
    return slice_is_caseless(charset, "utf-8") || slice_is_caseless(charset, "utf8") ||
           slice_is_caseless(charset, "us-ascii") ||
           (slice_is_caseless(charset, "iso-8859-1") &&
            text_equal(media_type, "application/x-www-form-urlencoded"));
}

bool http_has_content_type(const struct http_request *request, const char *media_type)
{
    struct slice rest = slice_of(http_header(request, "Content-Type"));
    struct slice name;
    struct slice value;
    if (!slice_next(&rest, ';', &name) || !slice_is_caseless(slice_trim(name), media_type))
        return false;
    while (next_parameter(&rest, &name, &value))
        if (slice_is_caseless(name, "charset") && !is_readable_charset(value, media_type))
            return false;
    return true;
}

/* 3 for the type itself, 2 for "type/" and a star, 1 for two stars, 0 for no match. */
static int specificity(struct slice range, const char *media_type)
{
    if (slice_is_caseless(range, media_type))
        return 3;
    if (slice_is(range, "*/*") || slice_is(range, "*"))
        return 1;
    return slice_ends_with(range, "/*") &&
                   strncasecmp(range.data, media_type, range.length - 1) == 0
               ? 2
               : 0;
}

static bool has_zero_weight(struct slice parameters)
{
    struct slice name;
    struct slice value;
    while (next_parameter(&parameters, &name, &value))
        if (slice_is_caseless(name, "q"))
            return value.length && slice_equal(value, slice_first(SLICE("0.000"), value.length));
    return false;
}

bool http_accepts(const struct http_request *request, const char *media_type)
{
    bool any = false;
    bool accepted = false;
    int best = 0;
    struct slice item;
    struct slice range;
    for (struct http_list list = http_list_of(request, "Accept", ',');
         http_list_next(&list, &item) && slice_next(&item, ';', &range);) {
        any = true;
        int match = specificity(slice_trim(range), media_type);
        if (match > best) {
            best = match;
            accepted = !has_zero_weight(item);
        }
    }
    return accepted || !any;
}

bool http_is_token(const char *name)
{
    for (const char *byte = name; *byte; byte++)
        if (!isalnum((unsigned char)*byte) && *byte != '-' && !strchr("!#$%&'*+.^_`|~", *byte))
            return false;
    return *name != '\0';
}
