/*
 * postern as the OAuth client of an upstream MCP server. All of upstream/ blocks, and so runs on a
 * worker. A function that returns text returns NULL for success, and otherwise the problem, which
 * a signed-in user may be shown.
 *
 * This file decides how far a URL is trusted. The operator chose the upstream's origin and those
 * that `oauth` names. Any other came from the upstream's metadata, and is treated like a URL that a
 * client supplied (web/fetch.h).
 */
#pragma once

#include "store/vault/values.h"
#include "web/fetch_gate.h"

struct upstream_context {
    struct arena *arena;
    const struct policy *policy;
    const struct service *service;
    const struct clock *clock;
    const struct vault *vault; /* NULL for discovery alone */

    /* For a page, whose fetches count against the gate; otherwise both are NULL. */
    struct fetch_gate *gate;
    const struct http_request *request;

    const char *no_route; /* why the last fetch did not reach its host, for the operator; or NULL */
};

const struct upstream_oauth *upstream_settings(const struct upstream_context *context);

/* Whether `oauth` names a URL of the same origin. */
bool upstream_is_configured(const struct upstream_context *context, const struct url *url);

/* Whether postern may fetch `url`, or send a browser there. False for NULL. */
bool upstream_may_use(const struct upstream_context *context, const char *url);

/*
 * Fills in the trust, and fetches. `json` is the object in a reply of any status, and `headers[0]`
 * is its WWW-Authenticate. `problem` names the host, and is NULL exactly for a 2xx with `json`.
 */
struct fetched upstream_fetch(struct upstream_context *context, struct fetch_request request);

/* For a request that holds no user's credential: also follows redirects within the origin. */
struct fetched upstream_fetch_following(struct upstream_context *context,
                                        struct fetch_request request);

/* Whether the failure says nothing about the request, so that a later one may succeed. */
bool upstream_is_down(const struct fetched *fetched);

/* A peer's text, made short and harmless for a message. Empty for NULL. */
const char *upstream_quote(struct arena *arena, const char *text);

/* "CODE: DESCRIPTION" of an OAuth error, where `description` may be NULL. */
const char *upstream_quote_error(struct arena *arena, const char *code, const char *description);
