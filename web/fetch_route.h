/*
 * How a fetch gets to its host, directly or through outbound.proxy, and why it did not.
 *
 * A proxy that is given a name would connect to whatever that resolves to. So postern looks the
 * name up, checks the address, and gives the proxy that address. The proxy gets the name only if
 * the operator chose the host, or listed it in outbound.proxyResolves.
 */
#pragma once

#include "web/fetch.h"

#include <curl/curl.h>

/* The owner sets the first two members and zeroes the rest. */
struct fetch_route {
    struct arena *arena;
    const struct fetch_request *request;

    struct url url;
    enum {
        ROUTE_DIRECT,
        ROUTE_LOOKING_UP,
        ROUTE_PROXIED
    } stage;
    bool has_refused; /* an address of the host */
    bool has_address; /* that may be connected to */
    struct address address;
};

/* curl_easy_perform() by the route, within the time limit. */
CURLcode fetch_route_perform(struct fetch_route *route, CURL *curl);

/* Why a fetch that ended with `code` did not reach its host. NULL if it did. */
const char *fetch_route_failure(const struct fetch_route *route, CURL *curl, CURLcode code);

/* Whether anyone may be told why. Of most names, that would show whether our network has them. */
bool fetch_route_may_tell(const struct fetch_route *route);

/* The lines of a response header joined by commas, or NULL. */
const char *fetch_header_value(CURL *curl, struct arena *arena, const char *name);
