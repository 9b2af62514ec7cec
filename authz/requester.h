/*
 * Who a request comes from, where that decides only its place in a queue. It grants nothing: the
 * endpoint still makes every check. It only reads, so the event loop may ask.
 */
#pragma once

#include "authz/authz.h"

/*
 * The id of the user or machine client that the request proves a tie to: by a browser session, a
 * known device, a code, a token or a secret. NULL for a stranger. `context` is the struct authz.
 */
const char *identify_requester(void *context, const struct http_request *request);
