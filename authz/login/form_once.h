/*
 * A form that is sent twice acts once. A browser shows the reply to the second click of a double
 * click, and drops the first, so the second request must get the first one's reply, with its
 * cookies and with any secret that it shows.
 *
 * A form asks for this by including once.html, a field that is random for each page. Two requests
 * are the same if their browser, path and body are. The second waits for the first, and then:
 *
 * - If the first was refused, it is handled afresh.
 * - If the reply is still among recent_forms.h, and its session is still live, it gets that reply.
 *   The reply is kept encrypted, under a key that only the same request yields.
 * - Otherwise, if a signed-in user sent the first, a page says that it was sent already. The
 *   database remembers that much, so it also holds after a restart.
 *
 * A form that only sets a state, such as Disable, leaves the field out: repeating it does no harm.
 */
#pragma once

#include "authz/authz.h"

/* Runs `handler` unless the request repeats a form. True if `response` is the earlier reply. */
bool form_once(struct authz *authz, http_handler *handler, void *context,
               const struct http_request *request, struct http_response *response);
