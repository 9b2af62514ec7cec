/*
 * A claim is the digest of its kind and name. A record's claims are sorted, because one request may
 * look for hundreds of URIs. Its links are claims in the order of their arrival, and its templates
 * are strings that each end in a NUL.
 */
#include "mcp/backend/bundle/claims.h"

#include "core/policy/scope.h"
#include "mcp/backend/bundle/uri_template.h"

#include <stdlib.h>
#include <string.h>

#define NAME_BYTES 8192
#define TEMPLATES_BYTES ((size_t)64 * 1024)
#define LINKS_BYTES (2048 * sizeof(struct digest))
#define WARNING_INTERVAL_MS 10000

static struct digest claim_of(enum claim_kind kind, const char *name)
{
    struct buffer text = {0};
    buffer_append_byte(&text, (char)kind);
    buffer_append_text(&text, name);
    struct digest claim = digest_of(buffer_slice(&text));
    buffer_free(&text);
    return claim;
}

static int compare_claims(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct digest));
}

void claims_add(struct buffer *claims, enum claim_kind kind, struct slice name)
{
    struct arena arena = {0};
    const char *text = name.length <= NAME_BYTES ? span_text(&arena, name) : NULL;
    if (text) {
        struct digest claim = claim_of(kind, text);
        buffer_append(claims, digest_slice(&claim));
    }
    arena_free(&arena);
}

void claims_add_template(struct buffer *templates, struct slice template)
{
    struct arena arena = {0};
    const char *text = template.length <= NAME_BYTES ? span_text(&arena, template) : NULL;
    if (text && templates->length < TEMPLATES_BYTES)
        buffer_append(templates, (struct slice){text, strlen(text) + 1});
    arena_free(&arena);
}

static bool has_claim(const struct member_record *record, const struct digest *claim)
{
    size_t count = record->claims.length / sizeof(*claim);
    return count > 0 && bsearch(claim, record->claims.data, count, sizeof(*claim), compare_claims);
}

static bool has_link(const struct member_record *record, const struct digest *claim)
{
    for (size_t at = 0; at < record->links.length; at += sizeof(*claim))
        if (compare_claims(record->links.data + at, claim) == 0)
            return true;
    return false;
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
    if (claims->length > 0)
        qsort(claims->data, claims->length / sizeof(struct digest), sizeof(struct digest),
              compare_claims);
    record->claims = buffer_take(claims);
    record->templates = buffer_take(templates);
    count_holding(client);
}

/* The older half gives way. */
static void add_link(struct member_record *record, struct slice uri)
{
    if (record->links.length > LINKS_BYTES)
        buffer_drop_front(&record->links, LINKS_BYTES / 2);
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
        if (entry.length > 0 && uri_template_matches(entry, uri, strictly))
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
                   const struct digest *wanted, enum evidence evidence)
{
    if (evidence == EVIDENCE_LINKED)
        return has_link(record, wanted);
    return has_claim(record, wanted) ||
           (search->kind == CLAIM_URI &&
            has_template(record, search->name, evidence == EVIDENCE_LISTED));
}

static void find(struct search *search, enum evidence evidence)
{
    const struct service *service = search->caller->service;
    scope_set held = scope_parse(service, search->caller->scope);
    if (strlen(search->name) > NAME_BYTES)
        return;
    struct digest wanted = claim_of(search->kind, search->name);
    for (size_t i = 0; i < service->member_count && !search->second; i++) {
        const struct bundle_member *member = &service->members[i];
        if (scope_in_member(member, held) &&
            claims(search, bundle_record(search->client, member->service->name), &wanted, evidence))
            *(search->first ? &search->second : &search->first) = member;
    }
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
