/*
 * The server's side of `postern doctor`, which calls these through the public URL to learn what a
 * proxy does to a request. Both need a ticket in the query, which only a reader of the data
 * directory can make. So an answer also proves that the URL leads to this server and no other.
 */
#pragma once

#include "core/base/clock.h"
#include "core/crypto/seal.h"
#include "web/http.h"

#define PROBE_ECHO_PATH "/healthz/echo"
#define PROBE_STREAM_PATH "/healthz/stream"
#define PROBE_AGENT "postern-doctor/" POSTERN_VERSION

/* Makes a ticket that is valid for a few minutes. */
const char *probe_ticket(const struct sealer *sealer, const struct clock *clock,
                         struct arena *arena);

/*
 * A JSON object: `headers` by lower-case name, with the last item of Host and X-Forwarded-For and
 * no other value; `host_is_ours`; `neighbour`, `neighbour_port` and `neighbour_is_trusted`;
 * `sso_problem`; and `backends`, each with its `name`, `path` and perhaps a `problem`.
 */
void probe_echo(void *context, const struct http_request *request, struct http_response *response);

/* One event on a stream that stays open, so a proxy that waits for more never delivers it. */
void probe_stream(void *context, const struct http_request *request,
                  struct http_response *response);
