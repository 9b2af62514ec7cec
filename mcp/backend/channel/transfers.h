/*
 * HTTP requests on the loop, through libcurl's multi interface, to servers that the operator
 * named. A redirect is followed only within its origin, since the headers hold secrets.
 */
#pragma once

#include "core/base/buffer.h"
#include "mcp/backend/channel/header_list.h"

#include <uv.h>

struct transfers;
struct transfer;

struct transfers *transfers_new(uv_loop_t *loop);

/* The memory goes once the last transfer has. */
void transfers_close(struct transfers *transfers);

/* Has later connections read their certificate authorities again. */
void transfers_reload(struct transfers *transfers);

/* Raised from the loop, outside libcurl, so each may start or cancel any transfer. */
struct transfer_events {
    void (*headers_received)(void *context, long status);
    void (*received)(void *context, struct slice bytes);
    /* `failure` is NULL if the reply came whole. The transfer is gone afterwards. */
    void (*ended)(void *context, const char *failure);
};

struct transfer_request {
    const char *method;
    const char *url;
    bool is_plain_http;
    bool is_loopback;           /* and so not reached through a proxy */
    struct header_list headers; /* taken over */
    struct buffer body;         /* likewise; for POST */
    long timeout_ms;            /* 0 for none */

    const char *ca_file;              /* NULL for the system's authorities */
    const char *fixed_cookies;        /* as a Cookie header has them, or NULL */
    const struct curl_slist *cookies; /* from transfer_keep_cookies() */
    size_t message_bytes;             /* bounds what a compressed reply may expand to at once */
};

/* For one that is not started. */
void transfer_request_free(struct transfer_request *request);

/* With NULL `events` it runs to its end unobserved. */
struct transfer *transfer_start(struct transfers *transfers, struct transfer_request request,
                                const struct transfer_events *events, void *context);
void transfer_cancel(struct transfer *transfer);

/* A header of the reply, or NULL. */
const char *transfer_header(const struct transfer *transfer, const char *name);

/* Likewise, with all its lines joined by commas. */
const char *transfer_header_lines(const struct transfer *transfer, struct arena *arena,
                                  const char *name);

/* If the reply set cookies, replaces `*cookies` with those and the request's. */
void transfer_keep_cookies(const struct transfer *transfer, struct curl_slist **cookies);
