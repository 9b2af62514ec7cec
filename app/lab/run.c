#include "app/lab/run.h"

#include "app/lab/rules/rule.h"

#define OUTPUT_BYTES_MAX 32768

/* After this long without a request, a client that was in the middle of something has given up. */
#define ABANDONED_MS 10000

struct entry *run_add_entry(struct lab *lab)
{
    uint64_t now = uv_now(server_loop(lab->server));
    if (!lab->transcript.first)
        lab->started_at = now;
    struct entry *entry = transcript_add(&lab->transcript);
    if (entry)
        entry->at_ms = (int64_t)(now - lab->started_at);
    lab->version++;
    return entry;
}

/* How far the run had come before its latest entry. */
struct progress {
    bool is_past_discovery;
    bool began_login;
    bool reached_goal;
    bool is_midway; /* it has a token that it has yet to use, or is recovering from a setback */
    int64_t idle_ms;
    const struct entry *last_served;
};

static struct progress progress_of(const struct transcript *transcript)
{
    struct progress progress = {0};
    for (const struct entry *entry = transcript->first; entry->next; entry = entry->next) {
        progress.began_login |= entry->step == STEP_AUTHORIZE;
        progress.is_past_discovery |= progress.began_login || entry->bearer ||
                                      entry->step == STEP_REGISTER || entry->step == STEP_TOKEN;
        progress.reached_goal |= entry_is_goal(entry);
        progress.last_served = entry->served ? entry : progress.last_served;
        if (entry->served)
            progress.is_midway = false;
        else if (entry_got_token(entry))
            progress.is_midway = true;
        else if (entry_is_setback(entry))
            progress.is_midway = progress.reached_goal;
        if (entry->step != STEP_CONTROL)
            progress.idle_ms = transcript->last->at_ms - entry->at_ms;
    }
    return progress;
}

/* Any other request that follows the end of a run is a late one of that run. */
static bool can_begin_run(const struct entry *entry)
{
    if (entry->step == STEP_MCP)
        return entry->method == HTTP_POST && (entry->is_opening || !entry->bearer);
    return entry->step != STEP_TOKEN && entry->step != STEP_PUSHED_LOGIN &&
           entry->step != STEP_OTHER;
}

/* Where a new run began, if the latest entry shows that the client has started from nothing. */
static struct entry *fresh_start(const struct transcript *transcript, struct progress progress)
{
    struct entry *entry = transcript->last;
    if (!progress.is_past_discovery || (progress.is_midway && progress.idle_ms < ABANDONED_MS))
        return NULL;
    if (transcript->profile == PROFILE_OAUTH) {
        bool logs_in_again = entry->step == STEP_AUTHORIZE && progress.began_login &&
                             !FIND(transcript, .step = STEP_SERVER_METADATA);
        return logs_in_again || entry->step == STEP_SERVER_METADATA ? entry : NULL;
    }
    /* A client may register and log in before it makes its first MCP request. */
    if (entry->step == STEP_AUTHORIZE && progress.reached_goal && progress.last_served &&
        FIND_AFTER(progress.last_served, .step = STEP_REGISTER, .client_id = entry->client_id))
        return progress.last_served->next;
    return entry->is_opening && !entry->bearer ? entry : NULL;
}

void run_notice_start(struct lab *lab)
{
    struct transcript *transcript = &lab->transcript;
    if (lab->runner || transcript->omitted)
        return;
    struct progress progress = progress_of(transcript);
    bool has_ended = transcript->ending.known;
    struct entry *start = has_ended ? transcript->last : fresh_start(transcript, progress);
    if (!start || (has_ended && !can_begin_run(start)))
        return;
    for (struct entry *entry = start; entry && start != transcript->first; entry = entry->next)
        entry->run++;
    transcript->first = start;
    if (has_ended || progress.reached_goal)
        transcript->first_attempt = start;
    transcript->ending = (struct client_ending){0};
    lab_rearm_faults(lab);
}

/*
 * The end of the output is kept, since that is where an error appears. The text is redacted first,
 * and then cut between two characters.
 */
static void keep_output(struct lab *lab, struct slice output)
{
    struct client_ending *ending = &lab->transcript.ending;
    struct arena scratch = {0};
    struct slice text = slice_of(redact_output((struct redactor){lab->salt, &scratch}, output));
    if (text.length > OUTPUT_BYTES_MAX) {
        text = slice_after(text, text.length - OUTPUT_BYTES_MAX);
        ending->output_is_cut = true;
    }
    while (!text_is_valid(text))
        text = slice_after(text, 1);
    ending->output = arena_text(&lab->transcript.arena, text);
    arena_free(&scratch);
}

void run_end(struct lab *lab, struct client_ending ending, struct slice output)
{
    struct transcript *transcript = &lab->transcript;
    if (transcript->ending.known)
        return;
    transcript->ending = ending;
    transcript->ending.known = true;
    if (output.data)
        keep_output(lab, output);
    const struct entry *error = FIND(transcript, .fault = FAULT_AUTHORIZE_ERROR);
    if (error && !error->faults[FAULT_ISS_WRONG] && output.data)
        transcript->abilities.shows_errors = output_shows_error(transcript, error);
    lab->version++;
}
