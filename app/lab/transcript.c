#include "app/lab/transcript.h"

#include "core/base/json.h"

#define ENTRIES_MAX 1000
#define BYTES_MAX ((size_t)4 * 1024 * 1024)

struct entry *transcript_add(struct transcript *transcript)
{
    struct entry *last = transcript->last;
    if (last && (last->number == ENTRIES_MAX || transcript->bytes > BYTES_MAX)) {
        transcript->omitted++;
        return NULL;
    }
    struct entry *entry = arena_new(&transcript->arena, sizeof *entry);
    entry->number = last ? last->number + 1 : 1;
    *(last ? &last->next : &transcript->first) = entry;
    return transcript->last = entry;
}

void transcript_clear(struct transcript *transcript)
{
    arena_free(&transcript->arena);
    *transcript = (struct transcript){.client_can_log_in = transcript->client_can_log_in};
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
           (!pattern->succeeded || entry_succeeded(entry)) &&
           (!pattern->is_callback || entry->is_callback) &&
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

const struct entry *transcript_token_origin(const struct transcript *transcript,
                                            const struct entry *entry)
{
    return FIND(transcript, .step = STEP_TOKEN, .got = {"access_token", entry->bearer});
}
