/* IP addresses and ranges. IPv4 is held in its IPv4-mapped form, so one comparison serves both. */
#pragma once

#include "core/base/arena.h"

#include <sys/socket.h>

struct address {
    uint8_t bytes[16];
};

struct address_range {
    struct address base;
    unsigned prefix_bits; /* of the 128 */
};

struct address_ranges {
    const struct address_range *items;
    size_t count;
};

/* "192.0.2.1", "2001:db8::1" or "[2001:db8::1]". */
bool address_parse(struct slice text, struct address *address);
bool address_from_socket(const struct sockaddr *socket_address, struct address *address);
bool address_is_ipv4(const struct address *address);
char *address_text(struct arena *arena, const struct address *address);

/* The network that one party is assumed to control, as text: an IPv4 address or an IPv6 /48. */
char *address_network(struct arena *arena, const struct address *address);

/* "10.1.0.0/16", or one address. */
bool address_range_parse(const char *text, struct address_range *range);
bool address_range_contains(const struct address_range *range, const struct address *address);
bool address_ranges_contain(struct address_ranges ranges, const struct address *address);
