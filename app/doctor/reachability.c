#include "app/doctor/reachability.h"

#include "core/policy/outbound.h"

#define HTTPS_PORT 443

static bool is_loopback(const struct address *address)
{
    struct address_range ranges[2];
    return address_range_parse("127.0.0.0/8", &ranges[0]) &&
           address_range_parse("::1", &ranges[1]) &&
           address_ranges_contain((struct address_ranges){ranges, 2}, address);
}

enum reachability reachability_classify(const struct address *addresses, size_t count, int port)
{
    bool leaves_machine = false;
    bool has_public = false;
    bool has_public_ipv4 = false;
    for (size_t i = 0; i < count; i++) {
        bool is_public = outbound_address_is_public(&addresses[i]);
        leaves_machine |= !is_loopback(&addresses[i]);
        has_public |= is_public;
        has_public_ipv4 |= is_public && address_is_ipv4(&addresses[i]);
    }
    if (!leaves_machine)
        return REACHABLE_FROM_THIS_MACHINE;
    if (!has_public)
        return REACHABLE_FROM_PRIVATE_NETWORK;
    if (!has_public_ipv4)
        return REACHABLE_BY_IPV6_ONLY;
    return port == HTTPS_PORT ? REACHABLE_EVERYWHERE : REACHABLE_ON_UNUSUAL_PORT;
}
