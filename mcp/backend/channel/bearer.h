/*
 * The access token of a user's login at an upstream, for a service with `oauth`. A request waits
 * here while a worker reads or refreshes the token, and is sent once more after a 401.
 */
#pragma once

#include "mcp/backend/channel/stream.h"

/* NULL if the service has no `oauth`, or the channel acts for no user. */
struct bearer *bearer_new(struct upstream *upstream, const struct channel_options *options);

/* This and the next take NULL too. */
void bearer_close(struct bearer *bearer);

/* Adds the last token, for a request that cannot wait. */
void bearer_authorize(const struct bearer *bearer, struct header_list *headers);

/* Sends `stream->kept` once there is a token, or ends it with `stream->login_failure`. */
void bearer_send(struct stream *stream);

/* For a request that has ended. True if it will be sent again; else may set `login_failure`. */
bool bearer_takes_refusal(struct stream *stream);
