#include "app/lab/filter/filter.h"

#include "app/lab/control/routes.h"
#include "app/lab/faults/actions.h"
#include "app/lab/filter/hold.h"
#include "app/lab/filter/issuers.h"
#include "app/lab/filter/record.h"
#include "app/lab/filter/strict.h"
#include "app/lab/run.h"
#include "web/cors.h"

static bool is_client_traffic(const struct http_request *request)
{
    return !control_owns_path(request->path) && !text_equal(request->path, "/favicon.ico") &&
           !text_equal(request->path, "/healthz");
}

/* When the transcript is full, faults still apply to the request. It gets a temporary entry. */
static void add_entry(struct lab_exchange *exchange)
{
    struct lab *lab = exchange->lab;
    exchange->entry = run_add_entry(lab);
    exchange->entry_arena = exchange->entry ? &lab->transcript.arena : exchange->arena;
    if (!exchange->entry)
        exchange->entry = arena_new(exchange->arena, sizeof *exchange->entry);
}

static void *on_request(void *context, struct http_request *request, struct http_response *response)
{
    struct lab *lab = context;
    const char *path = request->path;
    if (!is_client_traffic(request))
        return NULL;
    struct lab_exchange *exchange = arena_new(request->arena, sizeof *exchange);
    *exchange = (struct lab_exchange){.lab = lab,
                                      .arena = request->arena,
                                      .request = request,
                                      .response = response,
                                      .serial = lab->serial};
    /* The browser sends a preflight, not the client, so the lab neither records nor alters it. */
    if (cors_is_preflight(request)) {
        exchange->entry = arena_new(exchange->arena, sizeof *exchange->entry);
        lab_exchange_classify(exchange);
        if (exchange->entry->place)
            cors_answer_preflight(request, response, HTTP_GET);
        return NULL;
    }

    add_entry(exchange);
    /*
     * Anyone can get a token from an exposed lab, so once its transcript is full it refuses
     * requests until a reset. That bounds what strangers can store.
     */
    if (lab->settings.exposed && lab->transcript.omitted) {
        lab_exchange_refuse(exchange, 503, "temporarily_unavailable",
                            "the transcript is full; whoever runs this lab has to reset it");
        return NULL;
    }
    lab_exchange_classify(exchange);
    lab_exchange_read_request(exchange);
    record_request(exchange, path);
    run_notice_start(lab);
    exchange->entry->named_issuer = lab->state.named_issuer;
    if (exchange->entry->step == STEP_AUTHORIZE)
        lab->state.authorizing_issuer = exchange->entry->issuer;
    if (lab->settings.strict)
        strict_check(exchange);
    faults_on_request(exchange);
    if (!response->status)
        issuers_refuse_foreign(exchange);
    if (!response->status)
        lab_allow_device(exchange);
    return exchange;
}

static bool on_accepted(void *state, struct http_exchange *waiting)
{
    struct lab_exchange *exchange = state;
    issuers_choose_policy(exchange);
    if (exchange->must_wait)
        hold_begin(exchange->lab, waiting);
    return exchange->must_wait;
}

/* Tracks the client's progress, for the verdicts and the faults that apply between calls. */
static void track_progress(struct lab *lab, const struct entry *entry)
{
    struct scenario_state *state = &lab->state;
    if (entry->served &&
        FIND(&lab->transcript, .grant_type = "authorization_code", .is = entry_got_token))
        lab->transcript.abilities.logs_in = true;
    if (entry->step == STEP_TOKEN && !text_equal(entry_sent(entry, "grant_type"), "refresh_token"))
        state->token_has_worked = false;
    if (!entry->bearer || entry->method != HTTP_POST)
        return;
    state->token_has_worked = entry->served;
    if (entry->status == 401)
        state->pending_retries++;
    else if (entry->served && state->pending_retries)
        state->pending_retries--;
}

static bool on_reply(void *state, struct http_response *response)
{
    (void)response;
    struct lab_exchange *exchange = state;
    struct lab *lab = exchange->lab;
    /* Another scenario has begun since the request arrived, and that freed its entry. */
    if (exchange->serial != lab->serial)
        return true;
    lab_exchange_read_reply(exchange);
    if (exchange->reply) {
        const json_t *original = arena_json(exchange->arena, json_deep_copy(exchange->reply));
        issuers_name_in_reply(exchange);
        faults_on_reply(exchange);
        if (!json_equal(original, exchange->reply))
            lab_exchange_write_reply(exchange);
    }
    record_reply(exchange);
    track_progress(lab, exchange->entry);
    lab->version++;
    return !exchange->entry->dropped;
}

struct http_filter filter_of_lab(struct lab *lab)
{
    return (struct http_filter){on_request, on_accepted, on_reply, lab};
}
