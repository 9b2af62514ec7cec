/* The whole server, wired together from a configuration, a clock and an optional extension. */
#pragma once

#include "app/config/config.h"
#include "authz/authz.h"
#include "web/filter.h"

struct server;

/* What a command other than `serve` puts around the server. It is fixed when the server opens. */
struct server_extension {
    struct http_filter filter;
    struct route_table routes;   /* they take precedence over the server's own */
    void (*stop)(void *context); /* closes its handles on the loop; gets the filter's context */
};

/*
 * Takes over the policy's reference, also on failure (NULL). `options` outlives the server, and
 * `extension` may be NULL.
 */
struct server *server_open(const struct config_options *options, struct config *config,
                           const struct server_extension *extension, const struct clock *clock,
                           const struct log *log, struct error *error);

const struct config *server_config(const struct server *server);
struct authz *server_authz(struct server *server);

/* uv_stop() on it ends server_run(). */
uv_loop_t *server_loop(struct server *server);

/* The single-use link that creates the first admin, or NULL if there is an account. */
const char *server_setup_link(struct server *server, struct arena *arena);

/*
 * Serves until SIGTERM or SIGINT, waits for open calls, then frees the server. SIGHUP reads the
 * configuration again. A server with an extension, which was made for the configuration that it
 * had, ends at once at any of the three.
 */
void server_run(struct server *server);
