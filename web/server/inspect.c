#include "web/server/inspect.h"

#include "core/base/text.h"

#include <string.h>
#include <strings.h>

#define HEADERS_MAX 128

static const char *const single_valued[] = {
    "Host",   "Authorization", "Content-Length", "Content-Type", "Transfer-Encoding",
    "Origin", "Last-Event-ID",
};

const char *inspect_target(struct http_request *request, const char *target)
{
    if (target[0] != '/')
        return "the request target must be a path that starts with /";
    for (const unsigned char *byte = (const unsigned char *)target; *byte; byte++)
        if (*byte <= ' ' || *byte == 0x7f || *byte == '#')
            return "the request target holds a space, a control character or #";
    if (strstr(target, "%00"))
        return "the request target holds NUL";
    size_t length = strcspn(target, "?");
    request->path = arena_text(request->arena, (struct slice){target, length});
    request->query = target[length] ? target + length + 1 : "";
    return NULL;
}

static bool is_field_value(const char *value)
{
    struct slice rest = slice_of(value);
    for (; rest.length; rest = slice_after(rest, 1)) {
        rest = slice_after(rest, text_printable_length(rest));
        if (rest.length && *rest.data != '\t' && (unsigned char)*rest.data < 0x80)
            return false;
    }
    return true;
}

static bool is_single_valued(const struct http_header *header)
{
    for (size_t i = 0; i < COUNT_OF(single_valued); i++)
        if (http_header_is(header, single_valued[i]))
            return true;
    return strncasecmp(header->name, "Mcp-", 4) == 0;
}

static bool is_repeated(const struct http_header *header)
{
    for (const struct http_header *later = header->next; later; later = later->next)
        if (http_header_is(later, header->name))
            return true;
    return false;
}

const char *inspect_headers(const struct http_request *request)
{
    size_t count = 0;
    for (const struct http_header *header = request->headers; header; header = header->next) {
        if (++count > HEADERS_MAX)
            return "there are too many headers";
        if (!http_is_token(header->name))
            return "a header's name is malformed";
        if (!is_field_value(header->value))
            return arena_format(request->arena, "%s holds a control character", header->name);
        if (is_single_valued(header) && is_repeated(header))
            return arena_format(request->arena, "%s was sent more than once", header->name);
    }
    return NULL;
}

/* RFC 9112 §6.3. */
const char *inspect_framing(const struct http_request *request, int64_t *length)
{
    const char *declared = http_header(request, "Content-Length");
    const char *coding = http_header(request, "Transfer-Encoding");
    *length = 0;
    if (declared && coding)
        return "Content-Length and Transfer-Encoding were both sent";
    if (coding && strcasecmp(coding, "chunked") != 0)
        return "the only Transfer-Encoding served is chunked";
    if (declared && !slice_to_integer(slice_of(declared), length))
        return "Content-Length is not a number";
    return NULL;
}

/* Without this, a page on any site could reach us by rebinding its own name to our address. */
const char *inspect_host(struct http_request *request)
{
    const struct policy *policy = request->policy;
    const char *host = http_header(request, "Host");
    const char *scheme = policy->public_url.scheme;
    struct url url;
    if (!host)
        return "the request has no Host header";
    if (text_equal(host, policy->issuer + strlen(scheme) + strlen("://")))
        return NULL;
    const char *origin = arena_format(request->arena, "%s://%s", scheme, host);
    if (strchr(host, '/') || !policy_is_own_origin(policy, origin) ||
        !url_parse(request->arena, origin, &url))
        return arena_format(request->arena,
                            "this server is %s, but the request is for the host \"%.100s\". Use "
                            "that URL, have the proxy pass Host on, or change --public-url",
                            policy->issuer, host);
    request->base_url = url_origin(request->arena, &url);
    return NULL;
}

/* Only a non-browser sends neither header. It has no victim's cookies, and needs the CSRF token. */
const char *inspect_page_origin(const struct http_request *request)
{
    const char *origin = http_header(request, "Origin");
    const char *site = http_header(request, "Sec-Fetch-Site");
    if (origin ? policy_is_own_origin(request->policy, origin)
               : !site || text_equal(site, "same-origin") || text_equal(site, "none"))
        return NULL;
    return "this form was sent from another site";
}

/*
 * Each proxy appends the address of its own peer. The client's address is the last entry that is
 * not a trusted proxy. The client could have forged any entry before that one.
 */
struct address inspect_peer(const struct http_request *request, struct address connected)
{
    struct address_ranges trusted = request->policy->trusted_proxies;
    struct address peer = connected;
    if (!address_ranges_contain(trusted, &connected))
        return peer;
    struct slice entry;
    for (struct http_list list = http_list_of(request, "X-Forwarded-For", ',');
         http_list_next(&list, &entry);) {
        struct address hop;
        if (!address_parse(entry, &hop))
            peer = connected;
        else if (!address_ranges_contain(trusted, &hop))
            peer = hop;
    }
    return peer;
}
