/* The page at /lab: the scenario, the verdicts and a timeline of the exchange. */
#pragma once

#include "app/lab/lab.h"

/* `since` is the version that the page's script has, or NULL. If nothing is newer, 204. */
void live_page_send(struct lab *lab, const struct http_request *request, const char *since,
                    struct http_response *response);
