/* Endpoints that are plain functions from a request to a response. */
#pragma once

#include "web/http.h"

enum exposure {
    EXPOSE_PAGE,   /* uses cookies: no CORS, and a POST must come from our own origin */
    EXPOSE_PUBLIC, /* uses no cookies: any origin may call it, and preflights are answered */
    EXPOSE_SERVER, /* for other servers: no cookies and no CORS */
    EXPOSE_PROBE,  /* likewise, and under any Host */
};

/* `context` is that of the route's table. */
typedef void http_handler(void *context, const struct http_request *request,
                          struct http_response *response);

struct route {
    const char *path; /* exact; one that ends in "/" but is not "/" takes every path below it */
    unsigned methods; /* of enum http_method; rows may share a path */
    enum lane lane;
    enum exposure exposure;
    http_handler *handler;
};

struct route_table {
    const struct route *routes;
    size_t count;
    void *context;
    /* If set, it is called in place of each route's handler, and may call that. */
    void (*around)(http_handler *handler, void *context, const struct http_request *request,
                   struct http_response *response);
};
