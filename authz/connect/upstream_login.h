/*
 * The browser's part of a user's login at an upstream. An attempt is found by a hash of its
 * `state`, the browser's cookie and the user, so no other browser or account can finish it.
 */
#pragma once

#include "authz/login/page_request.h"
#include "store/vault/vault.h"

/* For a form that has passed every check. `next` may be NULL. */
void connect_begin_login(struct page_request *page, const struct service *service,
                         const struct vault *vault, const char *next);

http_handler connect_callback;        /* GET /connect/callback */
http_handler connect_client_document; /* GET /oauth-client.json */
