#include "mcp/backend/instance/listing.h"

#include "core/json/write.h"
#include "mcp/backend/instance/identity.h"
#include "mcp/backend/instance/instance.h"
#include "mcp/backend/instance/lookups.h"

#include <string.h>

#define FRESH_MS 300000 /* for servers that change their tools and do not announce it */
#define PAGES_MAX 1000
#define RESTARTS_MAX 3
#define UNDECLARED_SECONDS 5 /* for a server that declared no tools, and may never answer */

static void request_page(struct instance *instance, struct slice cursor);

bool listing_is_fresh(const struct instance *instance)
{
    return instance->state == INSTANCE_READY && instance->listing.current &&
           backend_now(instance->backend) < instance->listing.listed_at + FRESH_MS;
}

void listing_invalidate(struct instance *instance)
{
    instance->listing.current = false;
    instance->listing.changed_meanwhile = true;
}

/* Returns whether the page, though asked for with a cursor, is the first once more. */
static bool starts_over(struct listing *listing, bool is_first, struct slice result)
{
    struct slice tools = span_get(result, "tools");
    struct digest digest = digest_of(tools);
    struct slice rest = span_inside(tools);
    struct slice tool;
    if (is_first)
        listing->first_page = digest;
    return !is_first && span_type(span_get(result, "nextCursor")) == SPAN_STRING &&
           span_next_element(&rest, &tool) && digest_equal(&digest, &listing->first_page);
}

/* Cursors may differ each time, so only whether there is one on either side counts. */
static struct digest page_digest(bool is_first, struct slice result)
{
    struct digest digest = digest_of(span_get(result, "tools"));
    digest.bytes[0] = is_first;
    digest.bytes[1] = span_type(span_get(result, "nextCursor")) == SPAN_STRING;
    return digest;
}

bool listing_check_page(struct instance *instance, struct slice cursor, struct slice result)
{
    struct listing *listing = &instance->listing;
    bool is_first = span_type(cursor) != SPAN_STRING;
    if (starts_over(listing, is_first, result))
        return false;
    struct digest digest = page_digest(is_first, result);
    if (!map_get(&listing->pages, digest_slice(&digest)))
        listing->current = false;
    return true;
}

static void discard_pages(struct listing *listing)
{
    arena_free(&listing->next_arena);
    buffer_free(&listing->next_tools);
    listing->bytes = 0;
    map_free(&listing->next_pages);
    map_free(&listing->cursors);
    listing->changed_meanwhile = false;
}

void listing_abandon(struct instance *instance)
{
    pending_forget(&instance->listing.request);
    discard_pages(&instance->listing);
    instance->listing.current = false;
}

void listing_free(struct instance *instance)
{
    discard_pages(&instance->listing);
    arena_free(&instance->listing.arena);
    map_free(&instance->listing.pages);
}

static void add_tool(struct listing *listing, struct slice definition)
{
    struct arena *arena = &listing->next_arena;
    struct catalogue_tool tool = catalogue_read_tool(arena, arena_slice(arena, definition));
    if (tool.name)
        buffer_append(&listing->next_tools, (struct slice){(const char *)&tool, sizeof(tool)});
}

static void publish(struct instance *instance)
{
    struct listing *listing = &instance->listing;
    size_t count = listing->next_tools.length / sizeof(struct catalogue_tool);
    struct catalogue_tool *tools = arena_array(&listing->next_arena, count, sizeof(*tools));
    memcpy(tools, buffer_text(&listing->next_tools), listing->next_tools.length);
    catalogue_set_tools(&instance->catalogue, tools, count, listing->changed_meanwhile);

    known_tools_take(instance);
    warm_list_take(instance, (const void *)buffer_text(&listing->next_tools));

    map_free(&listing->pages);
    listing->pages = listing->next_pages;
    listing->next_pages = (struct map){0};
    arena_free(&listing->arena);
    listing->arena = listing->next_arena;
    listing->next_arena = (struct arena){0};
    listing->current = !listing->changed_meanwhile;
    listing->listed_at = backend_now(instance->backend);
    discard_pages(listing);
    identity_record_tools(instance);
}

/* Fails the calls at the head of the queue, if they wait for a listing that has just failed. */
static void fail_waiting_calls(struct instance *instance, const char *why)
{
    for (struct pending *request;
         (request = pending_first(&instance->waiting)) && request->needs_current_tools;)
        pending_settle(request, &(struct reply){.failure.why = why});
}

static void finish(struct instance *instance)
{
    publish(instance);
    if (!instance->listing.current)
        fail_waiting_calls(instance, "its tools keep changing");
    lookups_answer(instance, true);
    instance_advance_soon(instance);
}

static void fail(struct instance *instance, const char *cause)
{
    struct error error;
    error_set(&error, "it could not list its tools: %s", cause);
    log_warning(instance->backend->all->environment->log, "%s: %s",
                instance->backend->service->name, error.message);
    listing_abandon(instance);
    instance->listing.listed_at = backend_now(instance->backend);
    fail_waiting_calls(instance, error.message);
    lookups_fail(instance, error.message);
    instance_advance_soon(instance);
}

static void take_page(struct instance *instance, struct slice result)
{
    struct listing *listing = &instance->listing;
    bool is_first = listing->cursors.count == 0;
    struct digest digest = page_digest(is_first, result);
    listing->bytes += result.length;
    if (listing->cursors.count >= PAGES_MAX ||
        listing->bytes > (size_t)instance->backend->policy->limits.message_bytes) {
        fail(instance, "the list does not end");
        return;
    }
    if (starts_over(listing, is_first, result)) {
        finish(instance);
        return;
    }
    /* A tool that is listed twice is not read-only, so a page that comes twice is taken once. */
    struct slice rest = span_inside(span_get(result, "tools"));
    bool is_new = !map_get(&listing->next_pages, digest_slice(&digest));
    for (struct slice definition; is_new && span_next_element(&rest, &definition);)
        add_tool(listing, definition);
    map_put(&listing->next_pages, digest_slice(&digest), listing);

    struct slice cursor = span_get(result, "nextCursor");
    if (span_type(cursor) != SPAN_STRING || map_get(&listing->cursors, cursor)) {
        finish(instance);
        return;
    }
    map_put(&listing->cursors, cursor, listing);
    request_page(instance, cursor);
}

static bool declares_tools(const struct instance *instance)
{
    return catalogue_declares(&instance->catalogue, "tools", NULL);
}

/* A server that gave a cursor such as "" for "no more" may refuse it. */
static bool means_no_more(const struct instance *instance, const struct reply *reply)
{
    int64_t code = reply->outcome.error.code;
    if (instance->listing.cursors.count > 0)
        return code == RPC_INVALID_PARAMS || code == RPC_METHOD_NOT_FOUND;
    return code == RPC_METHOD_NOT_FOUND ||
           (!reply->outcome.result.data && !declares_tools(instance));
}

static void page_settled(struct pending *request, const struct reply *reply)
{
    struct instance *instance = CONTAINER_OF(request, struct instance, listing.request);
    struct listing *listing = &instance->listing;
    const struct outcome *outcome = &reply->outcome;
    if (instance->state != INSTANCE_READY)
        return;
    if (!reply->failure.why)
        instance->renewed = false;
    if (!outcome->result.data && !means_no_more(instance, reply)) {
        fail(instance, reply->failure.why ? reply->failure.why : outcome->error.message);
    } else if (listing->changed_meanwhile && listing->restarts++ < RESTARTS_MAX) {
        discard_pages(listing);
        request_page(instance, SLICE_ABSENT);
    } else if (outcome->result.data) {
        take_page(instance, outcome->result);
    } else {
        finish(instance);
    }
}

static void request_page(struct instance *instance, struct slice cursor)
{
    struct pending *request = &instance->listing.request;
    struct buffer params = {0};
    write_object(&params, NULL);
    write_span(&params, "cursor", cursor);
    write_object_end(&params);
    pending_send_internal(instance, request, page_settled, "tools/list", buffer_slice(&params));
    request->deadline = backend_deadline(
        instance->backend,
        declares_tools(instance) ? instance->backend->settings->call_seconds : UNDECLARED_SECONDS);
    buffer_free(&params);
}

void listing_refresh(struct instance *instance)
{
    if (instance->listing.request.instance)
        return;
    discard_pages(&instance->listing);
    instance->listing.restarts = 0;
    /* Some servers have tools that they do not declare. Only a call is reason to ask those. */
    if (declares_tools(instance) || !instance->is_warming_up || instance->tool_lookups.first)
        request_page(instance, SLICE_ABSENT);
    else
        finish(instance);
}
