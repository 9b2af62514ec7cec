#include "app/lab/transcript.h"

#include "core/base/json.h"

#include <signal.h>

#define ENTRIES_MAX 1000
#define BYTES_MAX ((size_t)4 * 1024 * 1024)

struct client_ending ending_of_status(int64_t status)
{
    return (struct client_ending){.has_status = true,
                                  .status = status,
                                  .crashed = status > 128 && status < 128 + NSIG,
                                  .timed_out = status == 124};
}

struct entry *transcript_add(struct transcript *transcript)
{
    struct entry *last = transcript->last;
    if (last && (last->number == ENTRIES_MAX || transcript->bytes > BYTES_MAX)) {
        transcript->omitted++;
        return NULL;
    }
    struct entry *entry = arena_new(&transcript->arena, sizeof *entry);
    entry->number = last ? last->number + 1 : 1;
    entry->run = last ? last->run : 1;
    if (last)
        last->next = entry;
    else
        transcript->earliest = transcript->first = transcript->first_attempt = entry;
    return transcript->last = entry;
}

void transcript_clear(struct transcript *transcript)
{
    arena_free(&transcript->arena);
    *transcript =
        (struct transcript){.profile = transcript->profile, .abilities = transcript->abilities};
}

const char *entry_sent(const struct entry *entry, const char *name)
{
    if (!entry)
        return NULL;
    const json_t *parameters = entry->method == HTTP_POST ? entry->body : entry->query;
    return json_member_text(parameters, name);
}

const char *entry_got(const struct entry *entry, const char *name)
{
    return entry ? json_member_text(entry->reply, name) : NULL;
}

bool entry_succeeded(const struct entry *entry)
{
    return entry->status >= 200 && entry->status < 300 && !entry->dropped;
}

bool entry_has_proof(const struct entry *entry)
{
    return entry->proof != NULL;
}

bool entry_has_assertion(const struct entry *entry)
{
    return entry->step == STEP_TOKEN && entry_sent(entry, "assertion");
}

bool entry_may_lack_resource(const struct transcript *transcript, const struct entry *entry)
{
    return entry_has_assertion(entry) && !json_object_get(entry->body, "resource") &&
           FIND_IN_ANY_RUN(transcript, .step = STEP_EXCHANGE);
}

bool entry_is_push(const struct entry *entry)
{
    return entry->step == STEP_AUTHORIZE && entry->method == HTTP_POST;
}

bool entry_got_token(const struct entry *entry)
{
    return entry->step == STEP_TOKEN && entry_got(entry, "access_token") && !entry->dropped;
}

bool entry_is_setback(const struct entry *entry)
{
    const char *error = entry_got(entry, "error");
    if (text_equal(error, "authorization_pending") || text_equal(error, "slow_down"))
        return false;
    if (entry->step == STEP_TOKEN)
        return entry->status && !entry_got_token(entry);
    return entry->bearer && (entry->status == 401 || entry->status == 403);
}

bool entry_is_goal(const struct entry *entry)
{
    return entry->served && (entry->is_call || entry->step == STEP_TOKEN);
}

static bool request_matches(const struct entry *entry, const struct pattern *pattern)
{
    return (!pattern->step || pattern->step == entry->step) &&
           (!pattern->issuer || pattern->issuer == entry->issuer) &&
           (!pattern->method || pattern->method == entry->method) &&
           (!pattern->is_call || entry->is_call) && (!pattern->has_bearer || entry->bearer) &&
           (!pattern->bearer || text_equal(pattern->bearer, entry->bearer)) &&
           (!pattern->client_id || text_equal(pattern->client_id, entry->client_id)) &&
           (!pattern->grant_type ||
            text_equal(pattern->grant_type, entry_sent(entry, "grant_type"))) &&
           (!pattern->sent[0] || text_equal(pattern->sent[1], entry_sent(entry, pattern->sent[0])));
}

static bool entry_matches(const struct entry *entry, const struct pattern *pattern)
{
    return request_matches(entry, pattern) && (!pattern->fault || entry->faults[pattern->fault]) &&
           (!pattern->status || pattern->status == entry->status) &&
           (!pattern->succeeded || entry_succeeded(entry)) && (!pattern->served || entry->served) &&
           (!pattern->is || pattern->is(entry)) && (!pattern->is_callback || entry->is_callback) &&
           (!pattern->got[0] || text_equal(pattern->got[1], entry_got(entry, pattern->got[0])));
}

const struct entry *entry_find(const struct entry *from, const struct pattern *pattern)
{
    while (from && !entry_matches(from, pattern))
        from = from->next;
    return from;
}

const struct entry *entry_next(const struct entry *entry)
{
    return entry ? entry->next : NULL;
}
