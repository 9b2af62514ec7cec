#include "mcp/backend/relay/outbound.h"

#include "core/json/write.h"
#include "mcp/backend/instance/capabilities.h"
#include "mcp/keys.h"

static bool may_hold_roots(struct slice response)
{
    static const char *const names[] = {"roots", NULL};
    struct arena arena = {0};
    struct slice roots;
    bool ambiguous = keys_read(&arena, response, names, &roots) != NULL;
    arena_free(&arena);
    return ambiguous || roots.data;
}

/* A client may answer what it was never asked, and so would get its roots past relayRoots. */
static void write_responses(struct buffer *out, const struct relay *relay)
{
    if (!relay->responses.data)
        return;
    write_object(out, "inputResponses");
    struct slice rest = span_inside(relay->responses);
    for (struct span_member member; span_next_member(&rest, &member);) {
        if (relay->backend->settings->relay_roots || !may_hold_roots(member.value))
            write_member(out, &member);
    }
    write_object_end(out);
}

void outbound_write_members(struct buffer *out, const struct relay *relay)
{
    static const char *const replaced[] = {"task", "_meta", "requestState", "inputResponses", NULL};
    if (relay->cursor.data) {
        write_span(out, "cursor", relay->cursor);
        return;
    }
    bool same_era = relay->call->caller.era == relay->era;
    write_members(out, relay->call->params, same_era ? replaced + 1 : replaced);
    if (relay->era == ERA_PER_REQUEST) {
        write_span(out, "requestState", relay->state);
        write_responses(out, relay);
    }
}

void outbound_write_meta(struct buffer *out, const struct relay *relay)
{
    static const char *const replaced[] = {
        "progressToken",      META_VERSION, META_CAPABILITIES, META_CLIENT_INFO, META_LOG_LEVEL,
        META_SUBSCRIPTION_ID, NULL,
    };
    const struct call *call = relay->call;
    if (!call->meta.data && relay->era == ERA_HANDSHAKE)
        return;
    write_object(out, "_meta");
    write_members(out, call->meta, replaced);
    if (span_type(span_get(call->meta, "progressToken")) > SPAN_NULL)
        write_integer(out, "progressToken", relay->request.id);
    if (relay->era == ERA_PER_REQUEST) {
        pending_write_envelope(out, call->caller.client_info);
        capabilities_write(out, META_CAPABILITIES, &call->caller, ERA_PER_REQUEST);
        write_text(out, META_LOG_LEVEL, log_level_name(call->log_level));
    }
    write_object_end(out);
}

void outbound_write_progress(struct buffer *out, struct slice params, struct slice token)
{
    write_object(out, NULL);
    write_span(out, "progressToken", token);
    write_members(out, params, (const char *[]){"progressToken", NULL});
    write_object_end(out);
}
