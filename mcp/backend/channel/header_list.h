/* The headers of one request, in the form that libcurl reads. A zeroed list is empty. */
#pragma once

#include "core/base/arena.h"

#include <curl/curl.h>

struct header_list {
    struct arena arena; /* holds the list, so that its secrets are wiped */
    struct curl_slist *first;
    struct curl_slist *last;
};

bool header_can_hold(const char *text);

/* Does nothing for a NULL value, or one that a header cannot hold. */
void header_list_add(struct header_list *list, const char *name, const char *value);

/* Has libcurl leave out a header that it would add by itself. */
void header_list_omit(struct header_list *list, const char *name);

struct header_list header_list_copy(const struct header_list *list);
void header_list_free(struct header_list *list);
