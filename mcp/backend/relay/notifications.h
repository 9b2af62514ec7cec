/* Decides who gets each notification that an instance sends. */
#pragma once

#include "mcp/backend/relay/relay.h"

struct notification {
    struct relays *relays;
    struct instance *instance;
    struct arena *arena; /* lasts as long as the message */
    const struct message *message;
    struct relay *relay; /* on whose stream it came, or NULL */
};

void notification_route(const struct notification *notification);
