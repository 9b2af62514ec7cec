#include "app/monitor/attempts.h"

#include "app/monitor/probe.h"
#include "store/audit/attempts.h"

/* Each step may write a burst, and then one attempt a second. */
#define COST_MS UINT64_C(1000)
#define BURST 30

static bool spend(uint64_t *spent_until, uint64_t now)
{
    if (*spent_until >= now + BURST * COST_MS)
        return false;
    *spent_until = (*spent_until > now ? *spent_until : now) + COST_MS;
    return true;
}

/* Whether every working client or browser gets this refusal in normal use. */
static bool is_routine(enum request_kind kind, const struct http_answer *answer)
{
    const struct http_request *request = answer->request;
    unsigned status = answer->response->status;
    if (kind == KIND_TOKEN)
        return text_equal(answer->response->problem.code, "authorization_pending");
    if (kind == KIND_MCP)
        return (status == 401 && !http_header(request, "Authorization")) ||
               (status == 405 && request->method != HTTP_POST);
    if (kind == KIND_OTHER)
        return slice_starts_with(slice_of(request->path), "/.well-known/") ||
               text_equal(request->path, "/favicon.ico");
    return kind == KIND_PROBE;
}

/* NULL if the answer is not a failed attempt. */
static const char *failed_step(enum request_kind kind, const struct http_answer *answer)
{
    const struct http_request *request = answer->request;
    unsigned status = answer->response->status;
    if ((status < 400 && !answer->response->problem.code) ||
        text_equal(http_header(request, "User-Agent"), PROBE_AGENT))
        return NULL;
    if (status == 421)
        return STEP_HOST;
    if (is_routine(kind, answer))
        return NULL;
    /* A client that was given the server's address in place of a service's posts to a page. */
    if (kind == KIND_OTHER || (kind == KIND_PAGE && status == 405))
        return STEP_URL;
    return kind == KIND_PAGE ? NULL : request_kind_name(kind);
}

void attempts_record_if_failed(struct attempt_budget *budget,
                               const struct mcp_environment *environment, enum request_kind kind,
                               const struct http_answer *answer)
{
    const struct http_request *request = answer->request;
    const struct http_response *response = answer->response;
    const char *step = failed_step(kind, answer);
    size_t account = response->status == 421 ? KIND_COUNT : kind;
    if (!step || !spend(&budget->spent_until_ms[account], uv_now(environment->loop)))
        return;
    const char *agent = http_header(request, "User-Agent");
    const struct http_problem *problem = &response->problem;
    const struct failed_attempt attempt = {
        .step = step,
        .status = response->status,
        .code = problem->code ? problem->code : "",
        .problem = problem->description ? problem->description : "",
        .peer = address_text(request->arena, &request->peer),
        .agent = agent ? agent : "",
    };
    store_note_attempt_later(environment->store, &attempt);
}
