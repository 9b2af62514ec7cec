#include "mcp/backend/relay/request_state.h"

#include "core/json/write.h"
#include "mcp/keys.h"

#include <stdlib.h>
#include <string.h>

#define PURPOSE "requestState"
#define ORDERLESS_BYTES 65536

static int compare_digests(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct digest));
}

/* Of two keys that a parser takes for the same, it keeps either the first or the last. */
static bool order_may_matter(struct slice object)
{
    struct arena arena = {0};
    bool ambiguous = keys_read(&arena, object, (const char *[]){NULL}, NULL) != NULL;
    arena_free(&arena);
    return ambiguous;
}

/*
 * Some clients write an object's members in a new order each time. Each level of nesting is
 * scanned again, so only values of modest size are freed of their order; depth is bounded by
 * json_scan().
 */
static struct digest digest_value(struct slice value)
{
    enum span_type type = span_type(value);
    if ((type != SPAN_OBJECT && type != SPAN_ARRAY) || value.length > ORDERLESS_BYTES)
        return digest_of(value);

    struct buffer parts = {0};
    struct slice rest = span_inside(value);
    struct span_member member = {.key = SLICE("")};
    while (type == SPAN_OBJECT ? span_next_member(&rest, &member)
                               : span_next_element(&rest, &member.value)) {
        struct digest pair[] = {digest_of(member.key), digest_value(member.value)};
        struct digest part = digest_of((struct slice){(const char *)pair, sizeof(pair)});
        buffer_append(&parts, digest_slice(&part));
    }
    if (type == SPAN_OBJECT && parts.length > 0 && !order_may_matter(value))
        qsort(parts.data, parts.length / sizeof(struct digest), sizeof(struct digest),
              compare_digests);
    buffer_append_byte(&parts, value.data[0]);
    struct digest digest = digest_of(buffer_slice(&parts));
    buffer_free(&parts);
    return digest;
}

static void write_binding(struct buffer *out, const struct relay *relay)
{
    const struct call *call = relay->call;
    const struct call_fields *fields = &relay->fields;
    struct digest parts[] = {
        digest_of(slice_of(call->caller.service->binding)),
        digest_of(slice_of(call->method)),
        digest_value(fields->name.data ? fields->name : SLICE("null")),
        digest_value(fields->uri.data ? fields->uri : SLICE("null")),
        digest_value(fields->arguments.data ? fields->arguments : SLICE("{}")),
    };
    backend_write_owner(out, &call->caller.principal);
    buffer_append(out, (struct slice){(const char *)parts, sizeof(parts)});
}

void request_state_begin_result(struct buffer *out, const struct relay *relay,
                                const struct request_state *state)
{
    const struct mcp_environment *environment = relay->backend->all->environment;
    struct arena arena = {0};
    struct buffer binding = {0};
    struct buffer payload = {0};
    write_binding(&binding, relay);
    write_object(&payload, NULL);
    write_integer(&payload, "kind", state->kind);
    write_integer(&payload, "rounds", state->rounds);
    write_integer(&payload, "until",
                  clock_seconds(environment->clock) + relay->backend->settings->call_seconds);
    write_span(&payload, "inner", state->inner);
    write_object_end(&payload);

    write_object(out, NULL);
    write_text(out, "resultType", "input_required");
    write_text(
        out, "requestState",
        seal(environment->sealer, &arena, PURPOSE, buffer_slice(&binding), buffer_slice(&payload)));
    buffer_free(&payload);
    buffer_free(&binding);
    arena_free(&arena);
}

bool request_state_open(struct arena *arena, const struct relay *relay, struct request_state *state)
{
    const struct mcp_environment *environment = relay->backend->all->environment;
    struct slice sealed = span_bytes(arena, relay->fields.state);
    if (!sealed.data)
        return false;
    struct buffer binding = {0};
    write_binding(&binding, relay);
    struct slice payload =
        unseal(environment->sealer, arena, PURPOSE, buffer_slice(&binding), sealed);
    buffer_free(&binding);

    int64_t kind;
    int64_t rounds;
    int64_t until;
    if (!span_integer(span_get(payload, "kind"), &kind) ||
        !span_integer(span_get(payload, "rounds"), &rounds) ||
        !span_integer(span_get(payload, "until"), &until) ||
        clock_seconds(environment->clock) > until)
        return false;
    *state =
        (struct request_state){(enum state_kind)kind, (unsigned)rounds, span_get(payload, "inner")};
    return true;
}
