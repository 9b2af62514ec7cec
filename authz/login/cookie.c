#include "authz/login/cookie.h"

#include "core/crypto/random.h"
#include "web/http.h"

#include <inttypes.h>

#define DAY_SECONDS INT64_C(86400)
#define SIBLINGS_MAX 16

static const struct {
    const char *word;
    int64_t seconds;
} cookies[] = {
    [COOKIE_BROWSER] = {"browser", 180 * DAY_SECONDS},
    [COOKIE_SESSION] = {"session", COOKIE_SESSION_SECONDS},
    [COOKIE_DEVICE] = {"device", 180 * DAY_SECONDS},
    [COOKIE_NOTICE] = {"notice", 60},
};

/*
 * Browsers share cookies between the ports of a host, so the name ends in a tag that differs for
 * each data directory: two servers on one machine then leave each other's cookies alone.
 */
static const char *cookie_name(const struct page_request *page, enum cookie cookie)
{
    struct digest tag = sealer_mac(page->authz->sealer, "cookie name", SLICE(""));
    return arena_format(page->arena, "%spostern-%s-%02x%02x%02x%02x",
                        page->request->policy->https ? "__Host-" : "", cookies[cookie].word,
                        tag.bytes[0], tag.bytes[1], tag.bytes[2], tag.bytes[3]);
}

const char *cookie_get(const struct page_request *page, enum cookie cookie)
{
    const char *value = http_cookie(page->request, cookie_name(page, cookie));
    return value && *value ? value : NULL;
}

struct strings cookie_get_all(const struct page_request *page, enum cookie cookie)
{
    const char *prefix = cookie_name(page, cookie);
    const char **values = arena_array(page->arena, SIBLINGS_MAX, sizeof *values);
    size_t count = 0;
    struct http_list list = http_list_of(page->request, "Cookie", ';');
    struct slice pair;
    struct slice name;
    while (count < SIBLINGS_MAX && http_list_next(&list, &pair)) {
        if (slice_next(&pair, '=', &name) && slice_starts_with(name, prefix) && pair.length > 0)
            values[count++] = arena_text(page->arena, pair);
    }
    return (struct strings){values, count};
}

const char *cookie_get_first(const struct page_request *page, enum cookie cookie)
{
    struct strings held = cookie_get_all(page, cookie);
    return held.count > 0 ? held.items[0] : NULL;
}

/* Lax and not Strict, since a login begins with a link from the client's site. */
static void send_cookie(struct page_request *page, const char *name, const char *value,
                        int64_t seconds)
{
    const char *header =
        arena_format(page->arena, "%s=%s; Path=/; Max-Age=%" PRId64 "; HttpOnly; SameSite=Lax%s",
                     name, value, seconds, page->request->policy->https ? "; Secure" : "");
    http_add_header(page->response, "Set-Cookie", header);
}

void cookie_set(struct page_request *page, enum cookie cookie, const char *value)
{
    send_cookie(page, cookie_name(page, cookie), value, cookies[cookie].seconds);
}

const char *cookie_being_set(const struct page_request *page, enum cookie cookie)
{
    for (const struct http_header *header = page->response->headers; header;
         header = header->next) {
        struct slice rest = slice_of(header->value);
        struct slice name;
        struct slice value;
        if (text_equal(header->name, "Set-Cookie") && slice_next(&rest, '=', &name) &&
            slice_is(name, cookie_name(page, cookie)) && slice_next(&rest, ';', &value))
            return arena_text(page->arena, value);
    }
    return NULL;
}

void cookie_add(struct page_request *page, enum cookie cookie, const char *value)
{
    const char *name =
        arena_format(page->arena, "%s-%.8s", cookie_name(page, cookie), random_id(page->arena, ""));
    send_cookie(page, name, value, cookies[cookie].seconds);
}

void cookie_clear(struct page_request *page, enum cookie cookie)
{
    send_cookie(page, cookie_name(page, cookie), "", 0);
}
