/* Values for the templates of the console. */
#pragma once

#include "authz/login/page_request.h"
#include "web/page.h"

#define VIEW_PAGE_ROWS 50

/* Sends a page in the console's frame. `tab` names the entry of the navigation that it is under. */
void view_send(struct page_request *page, unsigned status, const char *template_name,
               const char *tab);

/* Formats a number with commas between the thousands. */
const char *view_count(struct arena *arena, int64_t count);

/* An object for time.html; null for 0, which is never. */
void view_set_time(const struct page_request *page, json_t *values, const char *name,
                   int64_t seconds);

/* An array of strings, empty if there are none. */
void view_set_words(json_t *values, const char *name, struct strings words);

/* The values of client_name.html and client_kind.html, with `client_id` and `client_url`. */
void view_set_client(struct arena *arena, json_t *values, const char *id, const char *name,
                     const char *kind);

/* A field of the form, trimmed; NULL if it is missing or blank. */
const char *view_field(const struct page_request *page, const char *name);

/* 0 unless the field is a number. */
int64_t view_field_number(const struct page_request *page, const char *name);

/*
 * Lists are paged by the key of the last row shown, so that a late page costs no more than the
 * first. A page asks the store for VIEW_PAGE_ROWS + 1 rows, to learn whether there are more.
 */
struct pager {
    const char *path;
    const char *const *filters; /* the names of the query's other parameters; ends with NULL */
};

/* The URL of the list's first page, with the filters of the current form. */
const char *view_first_page(const struct page_request *page, const struct pager *pager);

/* `url` with the current form's filters and page, so that an action can return to that page. */
const char *view_in_list(const struct page_request *page, const struct pager *pager,
                         const char *url);

/*
 * Sets `filter.NAME` for each filter, `filtered`, and past the first page `first_url`. A form that
 * includes list_fields.html then carries the filters and the page.
 */
void view_set_filters(struct page_request *page, const struct pager *pager);

/* Sets `next_url`. The next page finds `last_key` in its field "from". */
void view_set_next_page(struct page_request *page, const struct pager *pager, const char *last_key);
void view_set_next_page_at(struct page_request *page, const struct pager *pager, int64_t last_key);
