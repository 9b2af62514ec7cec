#include "app/config/addresses.h"

#include "core/base/address.h"
#include "core/base/url.h"

static bool read_range(struct reader *reader, const struct item *item, void *target)
{
    const char *text = NULL;
    return read_text(reader, item, &text) &&
           (address_range_parse(text, target) ||
            reader_fail(reader, item->value,
                        "\"%s\" is not an address or a range such as 10.1.0.0/16", text));
}

bool read_ranges(struct reader *reader, const struct item *item, void *target)
{
    struct address_ranges *ranges = target;
    void *items = NULL;
    bool valid = read_list(reader, item, read_range, sizeof *ranges->items, &items, &ranges->count);
    ranges->items = items;
    return valid;
}

bool read_origin(struct reader *reader, const struct item *item, void *target)
{
    const char **origin = target;
    struct url url;
    if (!read_text(reader, item, origin))
        return false;
    if (!url_parse(reader->arena, *origin, &url) || !url_is_origin(&url))
        return reader_fail(reader, item->value,
                           "\"%s\" is not an origin such as https://app.example.com", *origin);
    *origin = url_origin(reader->arena, &url);
    return true;
}

static bool read_host(struct reader *reader, const struct item *item, void *target)
{
    const char *text = NULL;
    if (!read_text(reader, item, &text))
        return false;
    bool is_wildcard = slice_starts_with(slice_of(text), "*.");
    const char *host = is_wildcard ? text + 2 : text;
    struct url url;
    if (!url_parse(reader->arena, arena_format(reader->arena, "https://%s:1", host), &url) ||
        !url_is_origin(&url) || url.port != 1 || slice_ends_with(slice_of(host), ".") ||
        host[0] == '.')
        return reader_fail(reader, item->value,
                           "\"%s\" is not a host such as example.com or *.example.com", text);
    *(const char **)target = arena_format(reader->arena, "%s%s", is_wildcard ? "*." : "", url.host);
    return true;
}

bool read_hosts(struct reader *reader, const struct item *item, void *target)
{
    return read_strings_with(reader, item, read_host, target);
}

/* A host, or a private-use scheme written as "cursor://". */
static bool read_redirect_host(struct reader *reader, const struct item *item, void *target)
{
    const char *text = span_text(reader->arena, item->value);
    struct url url;
    if (!slice_ends_with(slice_of(text), "://") ||
        !url_parse(reader->arena, arena_format(reader->arena, "%shost", text), &url) || url.port)
        return read_host(reader, item, target);
    *(const char **)target = arena_format(reader->arena, "%s://", url.scheme);
    return true;
}

bool read_redirect_hosts(struct reader *reader, const struct item *item, void *target)
{
    return read_strings_with(reader, item, read_redirect_host, target);
}

static bool read_host_or_all(struct reader *reader, const struct item *item, void *target)
{
    return span_is(item->value, "*") ? read_text(reader, item, target)
                                     : read_host(reader, item, target);
}

bool read_proxied_hosts(struct reader *reader, const struct item *item, void *target)
{
    return read_strings_with(reader, item, read_host_or_all, target);
}

/* The URL may hold a password, so the error does not quote it. */
bool read_proxy(struct reader *reader, const struct item *item, void *target)
{
    const char **text = target;
    struct url url;
    if (!read_text(reader, item, text))
        return false;
    if (!url_parse(reader->arena, *text, &url) || !text_equal(url.path, "/") || url.query ||
        url.has_fragment || !(text_equal(url.scheme, "http") || text_equal(url.scheme, "https")))
        return reader_fail(reader, item->value,
                           "\"%s\" takes a URL such as \"http://proxy.example.com:3128\"",
                           item->name);
    return true;
}
