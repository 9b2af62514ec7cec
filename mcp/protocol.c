#include "mcp/protocol.h"

#include "core/base/text.h"
#include "core/json/write.h"

const struct change_kind change_kinds[CHANGE_KINDS] = {
    {CHANGE_TOOLS, "tools", "notifications/tools/list_changed", "toolsListChanged"},
    {CHANGE_PROMPTS, "prompts", "notifications/prompts/list_changed", "promptsListChanged"},
    {CHANGE_RESOURCES, "resources", "notifications/resources/list_changed", "resourcesListChanged"},
};

unsigned change_announced_by(const char *method)
{
    for (size_t i = 0; i < CHANGE_KINDS; i++) {
        if (text_equal(method, change_kinds[i].notification))
            return change_kinds[i].change;
    }
    return 0;
}

static const char *const level_names[] = {
    [LEVEL_DEBUG] = "debug",     [LEVEL_INFO] = "info",           [LEVEL_NOTICE] = "notice",
    [LEVEL_WARNING] = "warning", [LEVEL_ERROR] = "error",         [LEVEL_CRITICAL] = "critical",
    [LEVEL_ALERT] = "alert",     [LEVEL_EMERGENCY] = "emergency",
};

enum log_level log_level_read(struct slice name)
{
    for (enum log_level level = LEVEL_DEBUG; level <= LEVEL_EMERGENCY; level++) {
        if (span_is(name, level_names[level]))
            return level;
    }
    return LEVEL_NONE;
}

const char *log_level_name(enum log_level level)
{
    return level_names[level];
}

bool capabilities_have_apps(struct slice capabilities)
{
    return span_get(span_get(capabilities, "extensions"), EXTENSION_APPS).data != NULL;
}

bool capabilities_have_tasks(struct slice capabilities)
{
    return span_get(span_get(capabilities, "extensions"), EXTENSION_TASKS).data != NULL;
}

struct rpc_error capabilities_missing_error(struct arena *arena, struct slice lacking)
{
    struct buffer data = {0};
    write_object(&data, NULL);
    write_span(&data, "requiredCapabilities", lacking);
    write_object_end(&data);
    struct rpc_error error = {
        .code = RPC_MISSING_CAPABILITY,
        .message = arena_format(arena, "The server needs the client capabilities %s",
                                arena_text(arena, lacking)),
        .data = arena_slice(arena, buffer_slice(&data)),
    };
    buffer_free(&data);
    return error;
}

bool method_may_need_input(const char *method)
{
    return text_equal(method, "tools/call") || text_equal(method, "resources/read") ||
           text_equal(method, "prompts/get");
}

void extensions_write_crossing(struct buffer *out, struct slice capabilities)
{
    struct slice apps = span_get(span_get(capabilities, "extensions"), EXTENSION_APPS);
    if (span_type(apps) != SPAN_OBJECT)
        return;
    write_object(out, "extensions");
    write_span(out, EXTENSION_APPS, apps);
    write_object_end(out);
}
