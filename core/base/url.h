/* Absolute URLs, parsed by libcurl. */
#pragma once

#include "core/base/arena.h"

struct url {
    const char *scheme; /* lower case */
    const char *host;   /* lower case; an IPv6 address keeps its brackets */
    int port;           /* the scheme's default if none was written; 0 if it has none */
    const char *path;   /* as written, dot segments included; "/" if empty */
    const char *query;  /* NULL if there is no "?" */
    bool has_userinfo;
    bool has_fragment;
};

/*
 * Parses "scheme://host...". Refuses what parsers are known to disagree on: spaces, control
 * characters, backslashes, bytes outside ASCII and escapes in the host.
 */
bool url_parse(struct arena *arena, const char *text, struct url *url);

/* "scheme://host[:port]" with no default port, as a browser writes Origin. */
char *url_origin(struct arena *arena, const struct url *url);

/* `path` with its dot segments removed and its escapes decoded. NULL if it cannot be. */
char *url_plain_path(struct arena *arena, const char *path);

/* Whether the URL is an origin and no more, apart from one trailing slash. */
bool url_is_origin(const struct url *url);

/* "localhost", 127.0.0.0/8 or "[::1]". */
bool url_host_is_loopback(const char *host);

/* The same scheme, host and port, where all spellings of loopback are one host. */
bool url_same_server(const struct url *a, const struct url *b);

/* `reference` made absolute, or NULL unless that has the very origin of `base`. */
const char *url_resolve_within_origin(struct arena *arena, const char *base, const char *reference);
