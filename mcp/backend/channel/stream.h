/*
 * One reply of an upstream, and the HTTP requests that bring it. Private to the upstream's channel:
 * upstream.c starts streams, stream.c reads them, and recovery.c decides what follows when a
 * request ends, from what diagnosis.c makes of it.
 */
#pragma once

#include "mcp/backend/channel/headers.h"
#include "mcp/backend/channel/sse.h"
#include "mcp/backend/channel/transfers.h"

struct upstream {
    struct channel channel;
    const struct channel_events *events; /* NULL once closed */
    void *context;
    uv_loop_t *loop;
    struct deferred_queue *deferred_queue;
    struct transfers *transfers;
    struct arena arena;
    struct header_source source;
    const struct principal *principal;
    size_t message_bytes;
    struct share *share;
    struct bearer *bearer; /* NULL without `oauth` */

    bool old_sse;
    const char *url;
    bool is_loopback;
    const char *ca_file;
    const char *post_url; /* NULL until an old upstream has named it */
    const char *version;
    const char *session;
    struct curl_slist *cookies;
    struct list streams;
    size_t one_way_count;
    unsigned gateway_refusals; /* of pings, since the last request that got through */
    struct deferred release;
};

enum purpose {
    FOR_REQUEST,
    FOR_ONE_WAY, /* a notification or a response */
    FOR_GET,     /* the GET stream */
    FOR_PING,    /* our own, which tells whether the session is lost */
};

/* One reply, which may span several HTTP requests if it is resumed. */
struct stream {
    struct link link;
    struct upstream *upstream; /* NULL once ended */
    enum purpose purpose;
    int64_t request;
    bool opens_session;       /* initialize */
    bool completes_handshake; /* notifications/initialized */
    bool keeps_cookies;       /* not on one user's call to a shared upstream */
    bool answered;
    bool awaits_ping; /* it was refused, and the ping will tell why */
    bool has_opened;  /* as an event stream, at some time */
    unsigned failures;

    /* For bearer.c. */
    struct transfer_request kept; /* without the token, until the reply is known to be no 401 */
    bool awaits_token;
    bool was_refused; /* with 401, since it was last served */
    struct digest sent_token;
    struct delivery_failure login_failure; /* from `arena` */

    struct holding holding; /* of a one-way message, which no open call counts */
    struct transfer_request unsent;
    struct transfer *transfer;
    long status;
    const char *content_type; /* from `arena` */
    const char *challenge;    /* likewise; of a 401 or 403, or NULL */
    struct arena arena;
    bool is_events;
    bool has_events; /* until then, `body` keeps the start of an event stream too */
    struct sse_reader reader;
    struct message_buffer body;
    uv_timer_t timer;
};

struct stream *stream_new(struct upstream *upstream, enum purpose purpose);
struct stream *stream_of(const struct link *link);

/* Both do nothing more to a stream that has ended. The second also raises `lost`. */
void stream_end(struct stream *stream);
void stream_lose(struct stream *stream, int64_t request, const struct delivery_failure *failure);

/* What every request of the session has. `principal` may be NULL. */
struct transfer_request stream_request(const struct upstream *upstream, const char *method,
                                       const struct principal *principal);

/* Both are for bearer.c, which may send one request twice. */
void stream_forget_reply(struct stream *stream);
void stream_transfer(struct stream *stream, struct transfer_request request);

/* Sends a request that has its body, as soon as the upstream has said where to. */
void stream_post(struct stream *stream, struct transfer_request request);

/* Opens or resumes the stream with a GET, now or after the delay that it has earned. */
void stream_get(struct stream *stream);
void stream_get_later(struct stream *stream);

/* Opens the GET stream. Calls wait for its headers, for a short time. */
void stream_open_get(struct upstream *upstream);
void stream_let_calls_through(struct upstream *upstream);
