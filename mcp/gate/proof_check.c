#include "mcp/gate/proof_check.h"

#include "store/oauth/single_use.h"
#include "web/dpop.h"

/* While it is running, a worker has `arena` and the members from `proof` to `problem`. */
struct proof_check {
    struct arena arena; /* holds this structure too */
    struct store *store;
    int64_t queued_at_ms;
    struct job job;

    struct dpop_proof proof;
    struct single_use use;
    struct spending *spending;
    unsigned status;
    struct http_problem problem;

    bool is_running;
    bool has_request;
    void (*finished)(void *context);
    void *context;
};

static void refuse(struct proof_check *check, const char *reason)
{
    check->status = 401;
    check->problem = dpop_refusal(&check->arena, reason);
}

static void postpone(struct proof_check *check, unsigned status, const char *description)
{
    check->status = status;
    check->problem.description = description;
}

static void judge_spending(struct proof_check *check)
{
    enum spend_outcome spent = store_spend_outcome(check->spending);
    if (spent == SPEND_DONE)
        check->status = 200;
    else if (spent == SPEND_REPEATED)
        refuse(check, DPOP_REPLAYED);
    else if (spent == SPEND_NO_ROOM)
        postpone(check, 429, DPOP_NO_ROOM);
}

/* Only a signed proof is recorded, so that a stolen token cannot use up its user's limit. */
static void verify(struct job *job)
{
    struct proof_check *check = CONTAINER_OF(job, struct proof_check, job);
    postpone(check, 503, verdict_reason(VERDICT_UNAVAILABLE));
    if (store_is_locked_out(check->store, check->queued_at_ms))
        return;
    const char *reason = dpop_proof_verify(&check->arena, &check->proof);
    if (reason) {
        refuse(check, reason);
        return;
    }
    check->spending =
        store_begin_spend(check->store, &check->arena, &check->use, workers_defer(job));
}

static void free_if_unused(struct proof_check *check)
{
    if (!check->is_running && !check->has_request)
        arena_free(&check->arena);
}

static void job_done(struct job *job)
{
    struct proof_check *check = CONTAINER_OF(job, struct proof_check, job);
    check->is_running = false;
    if (check->spending)
        judge_spending(check);
    if (check->has_request && check->finished)
        check->finished(check->context);
    else
        free_if_unused(check);
}

static void request_ended(void *context)
{
    struct proof_check *check = context;
    check->has_request = false;
    free_if_unused(check);
}

static struct proof_check *check_new(struct store *store, const struct http_request *request)
{
    struct arena arena = {0};
    struct proof_check *check = arena_new(&arena, sizeof *check);
    *check = (struct proof_check){
        .arena = arena,
        .store = store,
        .queued_at_ms = clock_monotonic_ms(),
        .job = {.work = verify, .done = job_done},
        .has_request = true,
    };
    /* This stands if the job is refused or displaced. */
    postpone(check, 503, "the server is busy; try again shortly");
    arena_defer(request->arena, request_ended, check);
    return check;
}

struct proof_check *proof_check_start(const struct mcp_environment *environment,
                                      const struct http_request *request,
                                      struct http_response *response,
                                      const struct auth_context *auth, struct http_problem *problem)
{
    struct proof_check *check = check_new(environment->store, request);
    const struct dpop_request sent = {request, environment->sealer, &auth->token,
                                      environment->clock};
    *problem = dpop_read(&sent, response, &check->arena, &check->proof);
    if (!problem->code && !text_equal(check->proof.jkt, auth->dpop_jkt))
        *problem =
            (struct http_problem){"invalid_token", "the access token is bound to another DPoP key"};
    if (problem->code)
        return NULL;

    const char *subject = principal_subject(request->arena, &auth->principal);
    check->use = (struct single_use){
        .id = check->proof.id,
        .expires_at = check->proof.expires_at,
        .holder = arena_string(&check->arena, subject),
        .limit = request->policy->limits.proofs_per_user,
    };
    check->job.sender.name = check->use.holder;
    check->is_running = workers_submit(environment->workers, LANE_PROOF, &check->job);
    return check;
}

bool proof_check_is_finished(const struct proof_check *check)
{
    return !check->is_running;
}

void proof_check_notify(struct proof_check *check, void (*finished)(void *context), void *context)
{
    check->finished = finished;
    check->context = context;
}

unsigned proof_check_status(const struct proof_check *check, struct http_problem *problem)
{
    *problem = check->problem;
    return check->status;
}
