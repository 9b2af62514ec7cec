/* Recent audit rows as the bars of an SVG, which needs neither a script nor an inline style. */
#pragma once

#include "authz/login/page_request.h"

enum chart_span {
    CHART_HOURS, /* the last 24 */
    CHART_DAYS,  /* the last 30 */
};

/* Sets the value `chart`, for chart.html. False if the request has been answered with an error. */
bool chart_draw(struct page_request *page, enum chart_span which);
