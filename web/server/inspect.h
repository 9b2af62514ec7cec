/*
 * What every request must pass before anything acts on it. libmicrohttpd lets through requests
 * that a proxy in front of us could read differently, so these rules are ours. Each returns what
 * is wrong, or NULL.
 */
#pragma once

#include "web/http.h"

/* Sets `path` and `query`. */
const char *inspect_target(struct http_request *request, const char *target);

const char *inspect_headers(const struct http_request *request);

/* Sets `length` to the declared length of the body, or 0 if it is chunked. */
const char *inspect_framing(const struct http_request *request, int64_t *length);

/* Sets `base_url`. */
const char *inspect_host(struct http_request *request);

/* A form that a browser posts to a page must come from one of our pages. */
const char *inspect_page_origin(const struct http_request *request);

/* The nearest hop that is not a trusted proxy, given the address of the socket's other end. */
struct address inspect_peer(const struct http_request *request, struct address connected);
