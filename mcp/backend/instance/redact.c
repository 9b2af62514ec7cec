#include "mcp/backend/instance/redact.h"

#define SEARCHED_BYTES 8192 /* of a line or an error; the rest is dropped */

static struct slice hide(const struct instance *instance, struct arena *arena, struct slice text)
{
    if (instance->channel)
        text = hidden_apply(&instance->channel->token, arena, text);
    return hidden_apply(&instance->hidden, arena, text);
}

void redact_and_log(const struct instance *instance, const char *kind, struct slice text,
                    void (*keep)(struct health_record *record, struct slice line))
{
    struct arena arena = {0};
    text = hide(instance, &arena, slice_first(text, SEARCHED_BYTES));
    if (keep && instance->backend->settings->kind == BACKEND_STDIO)
        keep(instance->backend->health, text);
    pool_log_output(instance->pool, kind, text);
    arena_free(&arena);
}

const char *redact_error(const struct instance *instance, struct arena *arena, const char *text)
{
    if (!text || !instance->backend->settings->connection.destination)
        return text;
    return hide(instance, arena, slice_first(slice_of(text), SEARCHED_BYTES)).data;
}
