/* Grants, as /account and /admin/grants both list and revoke them. */
#pragma once

#include "app/console/view.h"
#include "store/oauth/grant_admin.h"

/*
 * Why the gate (mcp/gate/auth_context.c) would refuse the grant's tokens today, or NULL. `service`
 * is NULL if there is none of that name.
 */
const char *grants_why_refused(const struct grant_entry *grant, const struct service *service);

/* Adds a page of grants to the array `list`; all of them if `pager` is NULL. */
void grants_describe(struct page_request *page, const char *list, const struct grant_entry *first,
                     const struct pager *pager);

/*
 * Revokes the grant in the field `grant`, and returns to the same page of the list. With an
 * `owner`, the grant must be that user's.
 */
void grants_revoke(struct page_request *page, const struct user *owner, const struct pager *pager);
