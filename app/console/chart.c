#include "app/console/chart.h"

#include "app/console/view.h"
#include "core/base/utc.h"
#include "store/audit/reports.h"
#include "web/page.h"

/* In the units of the view box. */
#define BAR_PITCH 10
#define HEIGHT 100
#define LEAST_HEIGHT 3 /* so that one event shows beside a million */

static const struct span {
    int64_t seconds;
    size_t count;
    const char *unit;
    size_t label_length; /* of a period's utc_text() */
} spans[] = {
    [CHART_HOURS] = {3600, 24, "hour", sizeof "2027-01-31 14:00" - 1},
    [CHART_DAYS] = {86400, 30, "day", sizeof "2027-01-31" - 1},
};

static int64_t height_of(int64_t count, int64_t peak)
{
    if (!count || !peak)
        return 0;
    int64_t height = count * HEIGHT / peak;
    return height < LEAST_HEIGHT ? LEAST_HEIGHT : height;
}

static const char *label_of(struct arena *arena, const struct span *span, int64_t start)
{
    return arena_text(arena, slice_first(slice_of(utc_text(arena, start)), span->label_length));
}

static void describe(struct arena *arena, json_t *chart, const struct span *span,
                     const struct activity *periods)
{
    struct activity total = {0};
    int64_t peak = 0;
    for (size_t i = 0; i < span->count; i++) {
        total.events += periods[i].events;
        total.refusals += periods[i].refusals;
        peak = periods[i].events > peak ? periods[i].events : peak;
    }
    for (size_t i = 0; i < span->count; i++) {
        json_t *bar = page_add_item(chart, "bars");
        page_set_number(bar, "x", (int64_t)i * BAR_PITCH + 1);
        page_set_number(bar, "height", height_of(periods[i].events, peak));
        page_set_number(bar, "refused_height", height_of(periods[i].refusals, peak));
        page_set_text(bar, "start", label_of(arena, span, periods[i].start));
        page_set_text(bar, "events", view_count(arena, periods[i].events));
        page_set_text(bar, "refusals", view_count(arena, periods[i].refusals));
    }
    page_set_number(chart, "width", (int64_t)span->count * BAR_PITCH);
    page_set_number(chart, "count", (int64_t)span->count);
    page_set_text(chart, "unit", span->unit);
    page_set_text(chart, "start", label_of(arena, span, periods[0].start));
    page_set_text(chart, "events", view_count(arena, total.events));
    page_set_text(chart, "refusals", view_count(arena, total.refusals));
    page_set_text(chart, "peak", view_count(arena, peak));
}

bool chart_draw(struct page_request *page, enum chart_span which)
{
    const struct span *span = &spans[which];
    struct activity *periods = arena_array(page->arena, span->count, sizeof *periods);
    int64_t first = clock_seconds(page->authz->clock) / span->seconds + 1 - (int64_t)span->count;
    for (size_t i = 0; i < span->count; i++) {
        periods[i].start = (first + (int64_t)i) * span->seconds;
        periods[i].end = periods[i].start + span->seconds;
    }
    if (!page_request_store_answered(
            page, store_count_activity(page->authz->store, periods, span->count)))
        return false;
    json_t *chart = json_object();
    describe(page->arena, chart, span, periods);
    json_object_set_new(page->values, "chart", chart);
    return true;
}
