#include "mcp/backend/bundle/survey.h"

#include "core/crypto/digest.h"
#include "core/policy/scope.h"
#include "mcp/backend/bundle/claims.h"

#define FRESH_MS 300000 /* for servers that change their resources and do not announce it */
#define PAGES_MAX 1000

/* The part's `kept` has its claims. */
struct progress {
    struct buffer templates;
    bool lists_templates;
    struct digest cursor; /* the last that was followed */
    size_t pages;
};

static struct bundle_client *client_of(const struct part *part)
{
    return bundle_client(part->fanout->bundle, &part->caller.principal);
}

static struct member_record *record_of(const struct part *part)
{
    return bundle_record(client_of(part), part->member->service->name);
}

static void finish(struct part *part)
{
    struct progress *progress = part->data;
    claims_replace(client_of(part), record_of(part), &part->kept, &progress->templates);
    part_finish(part);
}

/* A completion names a template by its text, so that is claimed as a URI too. */
static void take_entries(struct part *part, struct slice result)
{
    struct progress *progress = part->data;
    bool templates = progress->lists_templates;
    struct slice rest =
        span_inside(span_get(result, templates ? "resourceTemplates" : "resources"));
    for (struct slice entry;
         part->kept.length < CLAIMS_BYTES && span_next_element(&rest, &entry);) {
        struct slice name = span_get(entry, templates ? "uriTemplate" : "uri");
        claims_add(&part->kept, CLAIM_URI, name);
        if (templates)
            claims_add_template(&progress->templates, name);
    }
}

/* An error other than a failure says that the member has no such list, or no further page. */
static void take_page(struct part *part, const struct outcome *outcome)
{
    struct progress *progress = part->data;
    if (outcome->error.code == RPC_INTERNAL_ERROR && !progress->lists_templates) {
        part_fail(part, &outcome->error);
        return;
    }
    size_t before = part->kept.length;
    take_entries(part, outcome->result);
    if (!part_may_keep(part, part->kept.length - before))
        return;
    struct slice cursor = span_get(outcome->result, "nextCursor");
    struct digest digest = digest_of(cursor.data ? cursor : SLICE(""));
    bool goes_on = span_type(cursor) == SPAN_STRING && !digest_equal(&digest, &progress->cursor) &&
                   ++progress->pages < PAGES_MAX && part->kept.length < CLAIMS_BYTES;
    progress->cursor = digest;
    if (!goes_on && !progress->lists_templates) {
        finish(part);
        return;
    }
    progress->lists_templates &= goes_on;
    part_list(part, progress->lists_templates ? "resources/templates/list" : "resources/list",
              goes_on ? cursor : SLICE_ABSENT, take_page);
}

/* MCP Apps: a server need not list the resource of an app. The second key is the older one. */
static struct slice app_of(const struct catalogue_tool *tool)
{
    struct slice meta = span_get(tool->definition, "_meta");
    struct slice uri = span_get(span_get(meta, "ui"), "resourceUri");
    return uri.data ? uri : span_get(meta, "ui/resourceUri");
}

static void take_tools(struct part *part, const struct catalogue *catalogue)
{
    struct buffer *claims = &part->kept;
    for (size_t i = 0; i < catalogue->tool_count && claims->length < CLAIMS_BYTES; i++)
        claims_add(claims, CLAIM_URI, app_of(&catalogue->tools[i]));
    bool has_apps = claims->length > 0;
    for (size_t i = 0; has_apps && i < catalogue->tool_count && claims->length < CLAIMS_BYTES; i++)
        claims_add(claims, CLAIM_APP_TOOL, span_get(catalogue->tools[i].definition, "name"));
    if (part_may_keep(part, claims->length))
        part_list(part, "resources/templates/list", SLICE_ABSENT, take_page);
}

static void take_identity(struct part *part, const struct catalogue *catalogue)
{
    struct member_record *record = record_of(part);
    record->lacks_resources = !catalogue_declares(catalogue, "resources", NULL);
    record->takes_subscriptions = catalogue_declares(catalogue, "resources", "subscribe");
    if (record->lacks_resources)
        finish(part);
    else
        part_look_up(part, NEED_KNOWN_TOOLS, take_tools);
}

static bool is_stale(struct bundle *bundle, const struct member_record *record)
{
    return record->surveyed_at == 0 ||
           backend_now(&bundle->backend) >= record->surveyed_at + FRESH_MS;
}

bool survey_is_due(struct bundle *bundle, const struct caller *caller)
{
    const struct service *service = caller->service;
    struct bundle_client *client = bundle_client(bundle, &caller->principal);
    scope_set held = scope_parse(service, caller->scope);
    for (size_t i = 0; i < service->member_count; i++) {
        const struct bundle_member *member = &service->members[i];
        if (scope_in_member(member, held) &&
            is_stale(bundle, bundle_record(client, member->service->name)))
            return true;
    }
    return false;
}

static void free_templates(void *progress)
{
    buffer_free(&((struct progress *)progress)->templates);
}

void survey_begin(struct fanout *fanout, enum survey_reach reach)
{
    const struct service *service = fanout->caller->service;
    struct bundle_client *client = bundle_client(fanout->bundle, &fanout->caller->principal);
    for (size_t i = 0; i < service->member_count; i++) {
        const struct bundle_member *member = &service->members[i];
        struct member_record *record = bundle_record(client, member->service->name);
        bool is_asked = reach == SURVEY_ALL || is_stale(fanout->bundle, record) ||
                        (reach == SURVEY_DUE_AND_MISSED && record->missed_survey);
        struct part *part = is_asked ? fanout_add(fanout, member) : NULL;
        if (!part)
            continue;
        struct progress *progress = arena_new(&fanout->arena, sizeof(*progress));
        progress->lists_templates = true;
        arena_defer(&fanout->arena, free_templates, progress);
        part->data = progress;
        part_look_up(part, NEED_IDENTITY, take_identity);
    }
}

void survey_end(struct fanout *fanout)
{
    LIST_EACH (link, &fanout->parts) {
        struct member_record *record = record_of(part_of(link));
        record->surveyed_at = backend_now(&fanout->bundle->backend);
        record->missed_survey = part_of(link)->state != PART_DONE;
    }
}
