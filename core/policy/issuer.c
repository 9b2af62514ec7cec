#include "core/policy/issuer.h"

#include "core/base/text.h"

#include <string.h>

bool endpoint_url_parse(struct arena *arena, const char *text, struct url *url)
{
    return url_parse(arena, text, url) && !url->has_userinfo && !url->has_fragment &&
           (text_equal(url->scheme, "https") ||
            (text_equal(url->scheme, "http") && url_host_is_loopback(url->host)));
}

const char *issuer_url_problem(struct arena *arena, const char *issuer)
{
    struct url url;
    if (!endpoint_url_parse(arena, issuer, &url) || url.query)
        return "must be an https URL, or http on loopback, with no query";
    return strstr(url.path, "/.well-known/") ? "must end before \"/.well-known/\"" : NULL;
}

static struct slice without_final_slash(const char *url)
{
    struct slice text = slice_of(url);
    return slice_first(text, text.length - slice_ends_with(text, "/"));
}

const char *issuer_metadata_url(struct arena *arena, const char *issuer)
{
    return arena_format(arena, "%s/.well-known/openid-configuration",
                        arena_text(arena, without_final_slash(issuer)));
}

bool issuer_is_same(const char *a, const char *b)
{
    return a && b && slice_equal(without_final_slash(a), without_final_slash(b));
}

bool issuer_may_name(struct arena *arena, const char *issuer, const char *endpoint)
{
    struct url own;
    struct url url;
    return endpoint_url_parse(arena, endpoint, &url) &&
           (text_equal(url.scheme, "https") ||
            (url_parse(arena, issuer, &own) && url_host_is_loopback(own.host)));
}
