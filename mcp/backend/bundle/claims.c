/* A set of claims is one buffer, in which each is a NUL, its kind, its name and another NUL. */
#include "mcp/backend/bundle/claims.h"

#include "core/policy/scope.h"
#include "mcp/backend/bundle/uri_template.h"

#include <string.h>

#define NAME_BYTES 8192
#define LINKS_BYTES ((size_t)64 * 1024)
#define WARNING_INTERVAL_MS 10000

static void append_claim(struct buffer *out, enum claim_kind kind, const char *name)
{
    buffer_append_byte(out, '\0');
    buffer_append_byte(out, (char)kind);
    buffer_append(out, (struct slice){name, strlen(name) + 1});
}

void claims_add(struct buffer *claims, enum claim_kind kind, struct slice name)
{
    struct arena arena = {0};
    const char *text = name.length <= NAME_BYTES ? span_text(&arena, name) : NULL;
    if (text)
        append_claim(claims, kind, text);
    arena_free(&arena);
}

static bool has_claim(const struct buffer *claims, const struct buffer *wanted)
{
    return memmem(buffer_text(claims), claims->length, buffer_text(wanted), wanted->length) != NULL;
}

static void count_holding(struct bundle_client *client)
{
    size_t bytes = 0;
    LIST_EACH (link, &client->members) {
        const struct member_record *record = CONTAINER_OF(link, struct member_record, link);
        bytes += record->claims.length + record->templates.length + record->links.length;
    }
    holding_set(&client->holding, bytes);
}

void claims_replace(struct bundle_client *client, struct member_record *record,
                    struct buffer *claims, struct buffer *templates)
{
    buffer_free(&record->claims);
    buffer_free(&record->templates);
    record->claims = buffer_take(claims);
    record->templates = buffer_take(templates);
    count_holding(client);
}

/* The older half gives way. A claim that this cuts has lost its start, and matches nothing. */
static void add_link(struct member_record *record, struct slice uri)
{
    if (record->links.length > LINKS_BYTES)
        buffer_drop_front(&record->links, record->links.length / 2);
    claims_add(&record->links, CLAIM_URI, uri);
}

void claims_note_result(struct bundle *bundle, const struct caller *caller, struct slice result)
{
    if (!memmem(result.data, result.length, "\"uri\"", strlen("\"uri\"")))
        return;
    struct bundle_client *client = bundle_client(bundle, &caller->principal);
    struct member_record *record = bundle_record(client, caller->service->name);
    const char *const holders[] = {"content", "messages", "contents"};
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        struct slice rest = span_inside(span_get(result, holders[i]));
        for (struct slice block; span_next_element(&rest, &block);) {
            struct slice of_message = span_get(block, "content");
            block = of_message.data ? of_message : block;
            add_link(record, span_get(block, "uri"));
            add_link(record, span_get(span_get(block, "resource"), "uri"));
        }
    }
    count_holding(client);
}

static bool has_template(const struct member_record *record, const char *uri, bool strictly)
{
    struct slice entry;
    for (struct slice rest = buffer_slice(&record->templates); slice_next(&rest, '\0', &entry);)
        if (entry.length > 0 && uri_template_matches(slice_after(entry, 1), uri, strictly))
            return true;
    return false;
}

/* From the strongest evidence to the weakest. */
enum evidence {
    EVIDENCE_LISTED,
    EVIDENCE_LINKED,
    EVIDENCE_LOOSE_TEMPLATE,
    EVIDENCE_KINDS,
};

struct search {
    struct bundle_client *client;
    const struct caller *caller;
    enum claim_kind kind;
    const char *name;
    const struct bundle_member *first;
    const struct bundle_member *second;
};

static bool claims(const struct search *search, const struct member_record *record,
                   const struct buffer *wanted, enum evidence evidence)
{
    if (evidence == EVIDENCE_LINKED)
        return has_claim(&record->links, wanted);
    return has_claim(&record->claims, wanted) ||
           (search->kind == CLAIM_URI &&
            has_template(record, search->name, evidence == EVIDENCE_LISTED));
}

static void find(struct search *search, enum evidence evidence)
{
    const struct service *service = search->caller->service;
    scope_set held = scope_parse(service, search->caller->scope);
    if (strlen(search->name) > NAME_BYTES)
        return;
    struct buffer wanted = {0};
    append_claim(&wanted, search->kind, search->name);
    for (size_t i = 0; i < service->member_count && !search->second; i++) {
        const struct bundle_member *member = &service->members[i];
        if (scope_in_member(member, held) &&
            claims(search, bundle_record(search->client, member->service->name), &wanted, evidence))
            *(search->first ? &search->second : &search->first) = member;
    }
    buffer_free(&wanted);
}

const struct bundle_member *claims_find_uri(struct bundle *bundle, const struct caller *caller,
                                            const char *uri)
{
    struct search search = {
        bundle_client(bundle, &caller->principal), caller, CLAIM_URI, uri, NULL, NULL};
    for (enum evidence evidence = 0; evidence < EVIDENCE_KINDS && !search.first; evidence++)
        find(&search, evidence);
    uint64_t now = backend_now(&bundle->backend);
    if (search.second && now >= bundle->warns_at) {
        bundle->warns_at = now + WARNING_INTERVAL_MS;
        log_warning(bundle->backend.all->environment->log,
                    "%s: both \"%s\" and \"%s\" have the resource %.200s; the first gets it",
                    caller->service->name, search.first->service->name,
                    search.second->service->name, uri);
    }
    return search.first;
}

const struct bundle_member *claims_sole_holder(struct bundle *bundle, const struct caller *caller)
{
    struct bundle_client *client = bundle_client(bundle, &caller->principal);
    const struct service *service = caller->service;
    const struct bundle_member *holder = NULL;
    for (size_t i = 0; i < service->member_count; i++) {
        if (bundle_record(client, service->members[i].service->name)->lacks_resources)
            continue;
        if (holder)
            return NULL;
        holder = &service->members[i];
    }
    return holder && scope_in_member(holder, scope_parse(service, caller->scope)) ? holder : NULL;
}

const struct bundle_member *claims_find_app_tool(struct bundle *bundle, const struct caller *caller,
                                                 const char *name)
{
    struct search search = {
        bundle_client(bundle, &caller->principal), caller, CLAIM_APP_TOOL, name, NULL, NULL};
    find(&search, EVIDENCE_LISTED);
    return search.second ? NULL : search.first;
}
