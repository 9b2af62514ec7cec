/*
 * A session's event streams, which outlast their connections (MCP 2025-11-25, "Resumability").
 *
 * Events are kept for a few minutes, and those of a call for as long as it is open.
 */
#pragma once

#include "mcp/front/http/replay.h"
#include "mcp/front/session.h"
#include "web/server/exchange.h"

struct stream;

/* Ready once `session`, `replay.limit` and `replay.holding.share` are set. */
struct streams {
    struct session *session;
    struct list all;
    struct stream *standalone; /* for what belongs to no call; made when first needed */
    struct replay replay;
    size_t connected;
};

/* Turns the exchange of a POST into a stream, which is the caller's until stream_finish(). */
struct stream *stream_begin(struct streams *streams, struct http_exchange *exchange,
                            const struct auth_context *auth);

/* See http_exchange_expect_events(). */
void stream_expect(struct stream *stream, size_t bytes);

/* Takes the contents of `message`. */
void stream_send(struct stream *stream, struct buffer *message);
void stream_finish(struct stream *stream);

void streams_send_standalone(struct streams *streams, struct buffer *message);
void streams_hang_up_standalone(struct streams *streams);

/*
 * After the session's scope changed, keeps the standalone stream from bringing a token what was
 * meant for a wider one: kept events are dropped, or a narrower token's connection is closed.
 */
void streams_apply_scope(struct streams *streams, bool narrowed);

enum stream_refusal {
    STREAM_OPENED,
    STREAM_UNKNOWN, /* the event id names no stream that has more to send */
    STREAM_TAKEN,   /* the standalone stream has a connection */
};

/* Serves a GET, whose `last_event_id` may be NULL. Unless it refuses, it takes the exchange. */
enum stream_refusal streams_connect(struct streams *streams, struct http_exchange *exchange,
                                    const struct auth_context *auth, const char *last_event_id);

/* Whether a call has just been answered whose client is away, and is likely to resume. */
bool streams_await_client(const struct streams *streams);

/* Frees all the streams. Every stream of a POST must have been finished. */
void streams_close(struct streams *streams);
