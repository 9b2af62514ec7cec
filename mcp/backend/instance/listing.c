#include "mcp/backend/instance/listing.h"

#include "core/json/write.h"
#include "mcp/backend/instance/identity.h"
#include "mcp/backend/instance/instance.h"
#include "mcp/backend/instance/lookups.h"

#include <string.h>

#define FRESH_MS 300000 /* for servers that change their tools and do not announce it */
#define PAGES_MAX 1000
#define RESTARTS_MAX 3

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

static void discard_pages(struct listing *listing)
{
    arena_free(&listing->next_arena);
    buffer_free(&listing->next_tools);
    listing->bytes = 0;
    listing->pages = 0;
    listing->first_cursor = SLICE_ABSENT;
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

    arena_free(&listing->arena);
    listing->arena = listing->next_arena;
    listing->next_arena = (struct arena){0};
    listing->current = !listing->changed_meanwhile;
    listing->listed_at = backend_now(instance->backend);
    discard_pages(listing);
    identity_record_tools(instance->pool, instance->principal, &instance->catalogue);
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
    listing->bytes += result.length;
    if (++listing->pages > PAGES_MAX ||
        listing->bytes > (size_t)instance->backend->policy->limits.message_bytes) {
        fail(instance, "the list does not end");
        return;
    }
    struct slice rest = span_inside(span_get(result, "tools"));
    for (struct slice definition; span_next_element(&rest, &definition);)
        add_tool(listing, definition);

    struct slice cursor = span_get(result, "nextCursor");
    if (listing->pages == 1)
        listing->first_cursor = arena_slice(&listing->next_arena, cursor);
    if (span_type(cursor) == SPAN_STRING)
        request_page(instance, cursor);
    else
        finish(instance);
}

/* "" is a cursor like any other. A server that meant "no more" refuses it, or starts over. */
static bool is_past_the_end(const struct listing *listing, const struct outcome *outcome)
{
    return listing->after_empty_cursor &&
           (outcome->error.code == RPC_INVALID_PARAMS ||
            slice_equal(span_get(outcome->result, "nextCursor"), listing->first_cursor));
}

static void page_settled(struct pending *request, const struct reply *reply)
{
    struct instance *instance = CONTAINER_OF(request, struct instance, listing.request);
    struct listing *listing = &instance->listing;
    const struct outcome *outcome = &reply->outcome;
    if (instance->state != INSTANCE_READY)
        return;
    if (reply->failure.why) {
        fail(instance, reply->failure.why);
        return;
    }
    instance->renewed = false;
    bool ended = is_past_the_end(listing, outcome);
    if (!ended && !outcome->result.data && outcome->error.code != RPC_METHOD_NOT_FOUND) {
        fail(instance, outcome->error.message);
    } else if (listing->changed_meanwhile && listing->restarts++ < RESTARTS_MAX) {
        discard_pages(listing);
        request_page(instance, SLICE_ABSENT);
    } else if (ended) {
        finish(instance);
    } else {
        take_page(instance, outcome->result);
    }
}

static void request_page(struct instance *instance, struct slice cursor)
{
    struct pending *request = &instance->listing.request;
    struct buffer params = {0};
    write_object(&params, NULL);
    write_span(&params, "cursor", cursor);
    write_object_end(&params);
    instance->listing.after_empty_cursor = span_is(cursor, "");
    pending_send_internal(instance, request, page_settled, "tools/list", buffer_slice(&params));
    request->deadline =
        backend_deadline(instance->backend, instance->backend->settings->call_seconds);
    buffer_free(&params);
}

void listing_refresh(struct instance *instance)
{
    if (instance->listing.request.instance)
        return;
    discard_pages(&instance->listing);
    instance->listing.restarts = 0;
    if (catalogue_declares(&instance->catalogue, "tools", NULL))
        request_page(instance, SLICE_ABSENT);
    else
        finish(instance);
}
