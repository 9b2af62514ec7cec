/* Members that a bundle has gained for a user since they gave an app access to it. */
#pragma once

#include "authz/login/page_request.h"

struct member_offer {
    const struct grant_entry *grant;
    const char *member;
    const char *scope; /* the member's initial scopes, as far as the user may hold them */
    const char *read_scope;
    struct member_offer *next;
};

/* False once it has answered that the database is away. */
bool offers_list(struct page_request *page, struct member_offer **first);

/* The user has answered, so it is not offered again. */
void offers_end(struct page_request *page, const struct member_offer *offer);
