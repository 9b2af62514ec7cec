#include "authz/client/known_clients.h"

#include "core/base/memory.h"
#include "core/base/text.h"

/* Each name is the client_name that the client registers or publishes. */
static const struct {
    const char *name;
    int habits;
} known_clients[] = {
    {"Codex", HABIT_NO_STEP_UP},
    {"Gemini CLI MCP Client", HABIT_NO_STEP_UP | HABIT_ASKS_FOR_ALL},
    {"MCP Inspector", HABIT_NO_STEP_UP},
    {"OpenCode", HABIT_NO_STEP_UP},
};

int known_client_habits(const char *client_name)
{
    for (size_t i = 0; client_name && i < COUNT_OF(known_clients); i++) {
        if (slice_is_caseless(slice_of(client_name), known_clients[i].name))
            return known_clients[i].habits;
    }
    return 0;
}
