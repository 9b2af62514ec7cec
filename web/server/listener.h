/* The listening socket. */
#pragma once

#include "core/base/arena.h"
#include "core/base/error.h"

struct listen_address {
    const char *host; /* a name or an address; IPv6 in brackets */
    int port;
};

/* "HOST:PORT". ":PORT" is every IPv4 address, and "PORT" alone is loopback. */
bool listen_address_parse(struct arena *arena, const char *text, struct listen_address *address,
                          struct error *error);

/* Returns the descriptor and replaces port 0 with the one chosen, or returns -1. */
int listener_open(struct listen_address *address, struct error *error);
