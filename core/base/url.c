#include "core/base/url.h"

#include "core/base/address.h"
#include "core/base/memory.h"
#include "core/base/text.h"

#include <ctype.h>
#include <curl/curl.h>
#include <string.h>

static bool has_only_plain_bytes(const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        if (*byte <= ' ' || *byte >= 0x7f || *byte == '\\')
            return false;
    return true;
}

/* What stands between "://" and the path; absent if there is no "://" after the scheme. */
static struct slice authority_of(const char *text)
{
    const char *colon = strchr(text, ':');
    if (!colon || !slice_starts_with(slice_of(colon), "://"))
        return SLICE_ABSENT;
    return (struct slice){colon + 3, strcspn(colon + 3, "/?#")};
}

static char *part_of(struct arena *arena, CURLU *parsed, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    if (curl_url_get(parsed, part, &text, flags) != CURLUE_OK)
        return NULL;
    char *copy = arena_string(arena, text);
    curl_free(text);
    return copy;
}

static char *lower_case(char *text)
{
    for (char *letter = text; letter && *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return text;
}

static int default_port(const char *scheme)
{
    if (text_equal(scheme, "https"))
        return 443;
    return text_equal(scheme, "http") ? 80 : 0;
}

bool url_parse(struct arena *arena, const char *text, struct url *url)
{
    struct slice authority = text ? authority_of(text) : SLICE_ABSENT;
    if (!authority.length || !has_only_plain_bytes(text) || slice_contains(authority, '%'))
        return false;

    CURLU *parsed = memory_check(curl_url());
    bool valid = curl_url_set(parsed, CURLUPART_URL, text,
                              CURLU_NON_SUPPORT_SCHEME | CURLU_PATH_AS_IS) == CURLUE_OK;
    *url = (struct url){
        .scheme = lower_case(part_of(arena, parsed, CURLUPART_SCHEME, 0)),
        .host = lower_case(part_of(arena, parsed, CURLUPART_HOST, 0)),
    };
    const char *port = part_of(arena, parsed, CURLUPART_PORT, 0);
    curl_url_cleanup(parsed);
    int64_t number = default_port(url->scheme);
    if (!valid || !url->scheme || !url->host ||
        (port && !slice_to_integer(slice_of(port), &number)))
        return false;
    url->port = (int)number;

    /* libcurl reports an empty query, fragment or user as none, so read these off the text. */
    const char *path = authority.data + authority.length;
    const char *after_path = path + strcspn(path, "?#");
    url->path = after_path > path
                    ? arena_text(arena, (struct slice){path, (size_t)(after_path - path)})
                    : "/";
    if (*after_path == '?')
        url->query =
            arena_text(arena, (struct slice){after_path + 1, strcspn(after_path + 1, "#")});
    url->has_fragment = strchr(after_path, '#') != NULL;
    url->has_userinfo = slice_contains(authority, '@');
    return true;
}

char *url_origin(struct arena *arena, const struct url *url)
{
    if (url->port == default_port(url->scheme))
        return arena_format(arena, "%s://%s", url->scheme, url->host);
    return arena_format(arena, "%s://%s:%d", url->scheme, url->host, url->port);
}

char *url_plain_path(struct arena *arena, const char *path)
{
    CURLU *parsed = memory_check(curl_url());
    const char *text = arena_format(arena, "http://host%s", path);
    char *plain = curl_url_set(parsed, CURLUPART_URL, text, 0) == CURLUE_OK
                      ? part_of(arena, parsed, CURLUPART_PATH, CURLU_URLDECODE)
                      : NULL;
    curl_url_cleanup(parsed);
    return plain;
}

bool url_is_origin(const struct url *url)
{
    return text_equal(url->path, "/") && !url->query && !url->has_fragment && !url->has_userinfo;
}

bool url_host_is_loopback(const char *host)
{
    struct address address;
    if (text_equal(host, "localhost") || text_equal(host, "[::1]"))
        return true;
    return host[0] != '[' && address_parse(slice_of(host), &address) && address_is_ipv4(&address) &&
           address.bytes[12] == 127;
}

bool url_same_server(const struct url *a, const struct url *b)
{
    return text_equal(a->scheme, b->scheme) && a->port == b->port &&
           (text_equal(a->host, b->host) ||
            (url_host_is_loopback(a->host) && url_host_is_loopback(b->host)));
}

const char *url_resolve_within_origin(struct arena *arena, const char *base, const char *reference)
{
    CURLU *parsed = memory_check(curl_url());
    char *text = NULL;
    if (reference && curl_url_set(parsed, CURLUPART_URL, base, 0) == CURLUE_OK &&
        curl_url_set(parsed, CURLUPART_URL, reference, 0) == CURLUE_OK)
        curl_url_get(parsed, CURLUPART_URL, &text, 0);
    const char *resolved = arena_string(arena, text);
    curl_free(text);
    curl_url_cleanup(parsed);

    struct url from;
    struct url to;
    return url_parse(arena, base, &from) && url_parse(arena, resolved, &to) &&
                   text_equal(url_origin(arena, &from), url_origin(arena, &to))
               ? resolved
               : NULL;
}
