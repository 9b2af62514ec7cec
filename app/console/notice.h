/*
 * What a form did, for notices.html on the page that it redirects to. The facts travel in a sealed
 * cookie that opens only for that user and that URL, so no link can make a page claim anything.
 */
#pragma once

#include "authz/login/page_request.h"

/* Every member but `done` may be NULL. */
struct notice {
    const char *done;    /* selects the message */
    const char *subject; /* the name of what was changed */
    const char *owner;
    const char *detail;
    /* Where a row was removed: the template's name for the list, and the row's key. */
    const char *list;
    const char *key;
};

void notice_redirect(struct page_request *page, const char *url, struct notice notice);

/* Sets the value `notice`, if the request follows notice_redirect(). */
void notice_load(struct page_request *page);

/*
 * The key of the row that was just removed from `list`, or NULL. The list leaves a gap there
 * (gap.html), so that the next row's button does not move under the pointer.
 */
const char *notice_removed_key(const struct page_request *page, const char *list);
