/* Which connections a user needs in order to use a service. */
#pragma once

#include "authz/login/page_request.h"

struct service_list {
    const struct service **items;
    size_t count;
};

/* The services with connections that `scopes` of `service` reach: itself, or its members. */
struct service_list connect_services_of(struct arena *arena, const struct service *service,
                                        scope_set scopes);

/*
 * The page that asks the signed-in user for those of them that are missing, and then leads to
 * `next`. NULL if none is missing, or if none could be stored now.
 */
const char *connect_url_for_missing(const struct page_request *page, const struct service *service,
                                    scope_set scopes, const char *next);

/* The page of `name`, which also shows the space-separated `others`. The last two may be NULL. */
const char *connect_url(struct arena *arena, const char *name, const char *others,
                        const char *next);
