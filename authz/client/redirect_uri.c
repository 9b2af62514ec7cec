#include "authz/client/redirect_uri.h"

#include "core/base/memory.h"
#include "core/base/url.h"

#include <ctype.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define URI_BYTES_MAX 1024

/* Schemes that a browser or the system acts on itself, instead of handing them to a client. */
static const char *const reserved_schemes[] = {
    "about",      "afp",        "android-app", "blob",   "callto",   "chrome",     "content",
    "data",       "devtools",   "dict",        "edge",   "facetime", "feed",       "file",
    "filesystem", "ftp",        "ftps",        "gopher", "imap",     "intent",     "itms-services",
    "jar",        "javascript", "jscript",     "ldap",   "ldaps",    "livescript", "mailto",
    "mhtml",      "mk",         "mocha",       "news",   "nfs",      "nntp",       "res",
    "resource",   "search",     "search-ms",   "sftp",   "shell",    "smb",        "sms",
    "ssh",        "tel",        "telnet",      "tftp",   "urn",      "vbscript",   "view-source",
    "vnc",        "ws",         "wss",
};

/* Each passes an inner URL to a browser or to an Office program. */
static const char *const reserved_prefixes[] = {"ms-", "microsoft-edge", "googlechrome",
                                                "x-safari-"};

static struct redirect_target unusable(const char *problem)
{
    return (struct redirect_target){.kind = REDIRECT_UNUSABLE, .problem = problem};
}

/* RFC 3986 §3.1, in lower case. NULL if the URI does not start with a scheme. */
static const char *scheme_of(struct arena *arena, const char *uri)
{
    size_t length = strspn(uri, LETTERS DIGITS "+-.");
    if (strspn(uri, LETTERS) == 0 || uri[length] != ':')
        return NULL;
    char *scheme = arena_text(arena, (struct slice){uri, length});
    for (size_t i = 0; i < length; i++)
        scheme[i] = (char)tolower((unsigned char)scheme[i]);
    return scheme;
}

static struct redirect_target inspect_web(struct arena *arena, const char *uri)
{
    struct url url;
    const char *after_scheme = strchr(uri, ':');
    if (strspn(after_scheme + 1, "/") != 2 || !url_parse(arena, uri, &url))
        return unusable("it is not a well-formed URL");
    if (url.has_userinfo)
        return unusable("it has a user name or password");
    if (url.host[0] != '[' && url.host[strspn(url.host, LETTERS DIGITS "-._")] != '\0')
        return unusable("its host is not one plain name");
    if (url_host_is_loopback(url.host))
        return (struct redirect_target){.kind = REDIRECT_LOOPBACK, .host = url.host};
    if (!text_equal(url.scheme, "https"))
        return unusable("plain http is for localhost, 127.0.0.1 and [::1] alone");
    return (struct redirect_target){.kind = REDIRECT_HTTPS, .host = url.host};
}

static bool scheme_is_reserved(const char *scheme)
{
    for (size_t i = 0; i < COUNT_OF(reserved_prefixes); i++) {
        if (slice_starts_with(slice_of(scheme), reserved_prefixes[i]))
            return true;
    }
    struct strings reserved = {reserved_schemes, COUNT_OF(reserved_schemes)};
    return scheme[1] == '\0' /* a Windows drive */ || strings_contain(reserved, scheme);
}

/* RFC 8252 §7.1. The scheme alone decides who gets the code, so the scheme is what is shown. */
static struct redirect_target inspect_private_use(struct arena *arena, const char *scheme,
                                                  const char *rest)
{
    if (scheme_is_reserved(scheme))
        return unusable("its scheme does not lead to a client");
    if (rest[0] != '/')
        return unusable("a slash must follow its scheme");
    return (struct redirect_target){.kind = REDIRECT_PRIVATE_USE,
                                    .host = arena_format(arena, "%s://", scheme)};
}

struct redirect_target redirect_uri_inspect(struct arena *arena, const char *uri)
{
    if (strlen(uri) > URI_BYTES_MAX)
        return unusable("it is longer than 1024 bytes");
    if (strchr(uri, '#'))
        return unusable("it has a fragment");
    if (uri[strspn(uri, LETTERS DIGITS "-._~:/?[]@!$&'()*+,;=%")] != '\0')
        return unusable("it has a character that a URI may not hold");
    const char *scheme = scheme_of(arena, uri);
    if (!scheme)
        return unusable("it is not an absolute URI");
    if (text_equal(scheme, "https") || text_equal(scheme, "http"))
        return inspect_web(arena, uri);
    return inspect_private_use(arena, scheme, uri + strlen(scheme) + 1);
}

/* Host, path and query must still agree: "localhost" does not stand for "127.0.0.1". */
static bool same_but_for_loopback_port(struct arena *arena, const char *a, const char *b)
{
    struct url first;
    struct url second;
    if (!url_parse(arena, a, &first) || !url_parse(arena, b, &second))
        return false;
    return text_equal(first.scheme, "http") && text_equal(second.scheme, "http") &&
           url_host_is_loopback(first.host) && text_equal(first.host, second.host) &&
           text_equal(first.path, second.path) &&
           ((!first.query && !second.query) || text_equal(first.query, second.query));
}

bool redirect_uri_is_registered(struct arena *arena, struct strings registered,
                                const char *requested)
{
    if (redirect_uri_inspect(arena, requested).kind == REDIRECT_UNUSABLE)
        return false;
    for (size_t i = 0; i < registered.count; i++) {
        if (text_equal(registered.items[i], requested) ||
            same_but_for_loopback_port(arena, registered.items[i], requested))
            return true;
    }
    return false;
}
