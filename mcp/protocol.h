/* The parts of MCP's vocabulary that the fronts and the backends both use. */
#pragma once

#include "mcp/message.h"

enum era {
    ERA_HANDSHAKE,
    ERA_PER_REQUEST,
};

#define VERSION_PER_REQUEST "2026-07-28"
#define VERSION_HANDSHAKE "2025-11-25"

#define META_VERSION "io.modelcontextprotocol/protocolVersion"
#define META_CAPABILITIES "io.modelcontextprotocol/clientCapabilities"
#define META_CLIENT_INFO "io.modelcontextprotocol/clientInfo"
#define META_LOG_LEVEL "io.modelcontextprotocol/logLevel"
#define META_SERVER_INFO "io.modelcontextprotocol/serverInfo"
#define META_SUBSCRIPTION_ID "io.modelcontextprotocol/subscriptionId"

/* MCP Apps, the one extension that has the same form in both eras. */
#define EXTENSION_APPS "io.modelcontextprotocol/ui"
#define EXTENSION_TASKS "io.modelcontextprotocol/tasks"

/* The severities of RFC 5424. LEVEL_NONE is for a client that wants no log messages. */
enum log_level {
    LEVEL_NONE,
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_NOTICE,
    LEVEL_WARNING,
    LEVEL_ERROR,
    LEVEL_CRITICAL,
    LEVEL_ALERT,
    LEVEL_EMERGENCY,
};

/* LEVEL_NONE unless `name` is a string span that names a level. */
enum log_level log_level_read(struct slice name);
const char *log_level_name(enum log_level level);

/* A server that has MCP Apps chooses its tools by this capability of the client. */
bool capabilities_have_apps(struct slice capabilities);

bool capabilities_have_tasks(struct slice capabilities);

#define CAPABILITIES_OF_TASKS "{\"extensions\":{\"" EXTENSION_TASKS "\":{}}}"
#define NO_SUCH_TASK "There is no such task"

/* For a per-request client. `lacking` is a capabilities object. */
struct rpc_error capabilities_missing_error(struct arena *arena, struct slice lacking);

/* Whether a request with this method may end in input_required. */
bool method_may_need_input(const char *method);

/* Adds the member "extensions", with those of `capabilities` that cross eras, if there are any. */
void extensions_write_crossing(struct buffer *out, struct slice capabilities);

enum change {
    CHANGE_TOOLS = 1 << 0,
    CHANGE_PROMPTS = 1 << 1,
    CHANGE_RESOURCES = 1 << 2,
};

#define ALL_CHANGES (CHANGE_TOOLS | CHANGE_PROMPTS | CHANGE_RESOURCES)

/* The three lists that can change, and what each is called in the three places that name it. */
struct change_kind {
    enum change change;
    const char *capability;
    const char *notification;
    const char *filter; /* of subscriptions/listen */
};

#define CHANGE_KINDS 3
extern const struct change_kind change_kinds[CHANGE_KINDS];

/* The change that a notification with this method announces, or 0. */
unsigned change_announced_by(const char *method);
