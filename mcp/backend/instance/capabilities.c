#include "mcp/backend/instance/capabilities.h"

#include "core/json/write.h"

void capabilities_write(struct buffer *out, const char *key, const struct caller *caller,
                        enum era era)
{
    const struct backend_settings *settings = &caller->service->backend;
    /* A shared handshake backend could not say whom its question is for. */
    bool anonymous = settings->shared && era == ERA_HANDSHAKE;
    struct slice rest = span_inside(anonymous ? SLICE_ABSENT : caller->capabilities);
    write_object(out, key);
    for (struct span_member member; span_next_member(&rest, &member);) {
        bool roots = span_is(member.key, "roots");
        if (roots && !settings->relay_roots)
            continue;
        if (caller->era == era || span_is(member.key, "elicitation") ||
            span_is(member.key, "sampling"))
            write_member(out, &member);
        else if (roots && span_type(member.value) == SPAN_OBJECT)
            write_span(out, "roots", SLICE("{}"));
    }
    if (caller->era != era && !anonymous)
        extensions_write_crossing(out, caller->capabilities);
    write_object_end(out);
}
