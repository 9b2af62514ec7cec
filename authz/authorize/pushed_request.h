/*
 * Pushed authorization requests (RFC 9126). A request_uri holds the checked request itself, sealed,
 * so /par stores nothing that an anonymous caller could fill. The request is recorded as used when
 * a user gets its code. Until then the browser may load it again (§4).
 */
#pragma once

#include "authz/authorize/authorization.h"
#include "store/oauth/single_use.h"

/* Opens the request_uri in the query of /authorize. Only client_id is read beside it. */
struct oauth_error pushed_request_open(const struct page_request *page,
                                       struct authorization *authorization);

/* Its use by whoever is signed in. NULL if the request was not pushed. */
const struct single_use *pushed_request_use(const struct page_request *page,
                                            const struct authorization *authorization);
