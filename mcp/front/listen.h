/* subscriptions/listen: a request that stays open to carry the changes that it asked for. */
#pragma once

#include "mcp/front/request.h"

/* The longest URI that may be subscribed to, in either era. */
#define SUBSCRIBED_URI_MAX 4096

void listen_serve(struct request *request, const struct catalogue *catalogue);

/* Ends it on purpose, with the result that tells a client so. */
void listen_close(struct request *request);

/* The stream hears only those members of a bundle of which its token still holds a scope. */
void listen_follow_scope(struct request *request, const struct auth_context *now);
