#include "app/monitor/request_log.h"

#include "web/method.h"

#include <string.h>

#define SEGMENTS_MAX 8

/* What clients ask for when they look for metadata, or guess at an endpoint. */
static const char common_segments[] =
    ".well-known oauth-authorization-server oauth-protected-resource openid-configuration "
    "mcp sse messages oauth authorize token register favicon.ico robots.txt";

static bool is_known(const struct http_request *request, struct slice segment)
{
    struct slice word;
    for (struct slice rest = slice_of(common_segments); slice_next(&rest, ' ', &word);)
        if (slice_equal(word, segment))
            return true;
    return !segment.length ||
           policy_service_named(request->policy, arena_text(request->arena, segment));
}

/* The path, with "*" for each segment that is the client's own choice. */
static const char *shown_path(const struct http_answer *answer)
{
    const struct http_request *request = answer->request;
    if (policy_service_at(request->policy, request->path))
        return request->path;
    const char *start = answer->route ? answer->route->path : "/";
    const char *segments[SEGMENTS_MAX];
    size_t count = 0;
    struct slice rest = slice_after(slice_of(request->path), strlen(start));
    for (struct slice segment; count < SEGMENTS_MAX && slice_next(&rest, '/', &segment);)
        segments[count++] = is_known(request, segment) ? arena_text(request->arena, segment) : "*";
    return arena_format(request->arena, "%s%s", start,
                        strings_join(request->arena, (struct strings){segments, count}, "/"));
}

void request_log_write(const struct log *log, const struct http_answer *answer)
{
    const struct http_request *request = answer->request;
    const char *method = method_names(request->arena, request->method);
    const char *code = answer->response->problem.code;
    log_info(log, "%s %s %u in %.1f ms from %s%s%s", *method ? method : "OTHER", shown_path(answer),
             answer->response->status, (double)answer->nanoseconds / 1e6,
             address_text(request->arena, &request->peer), code && *code ? ": " : "",
             code ? code : "");
}
