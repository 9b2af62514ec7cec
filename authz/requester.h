/*
 * Identifies who sent a request, only to give them a fair share of queues and fetches. This grants
 * nothing: the endpoint still makes every check. The event loop calls it, so it picks one
 * credential and makes at most one look-up. The HTTP server is its one caller; handlers read
 * `request->requester`.
 */
#pragma once

#include "authz/authz.h"

/*
 * The id of the user or machine client whose credential the request carries: a browser session, a
 * known device, a code, a token or a secret. NULL if the request is unauthenticated. `context` is
 * the struct authz.
 */
const char *identify_requester(void *context, const struct http_request *request);
