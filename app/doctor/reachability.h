/* Whether a client that runs on someone else's servers can get to us. Touches no network. */
#pragma once

#include "core/base/address.h"

enum reachability {
    REACHABLE_EVERYWHERE,
    REACHABLE_FROM_THIS_MACHINE,
    REACHABLE_FROM_PRIVATE_NETWORK,
    REACHABLE_BY_IPV6_ONLY,
    REACHABLE_ON_UNUSUAL_PORT,
};

/*
 * Returns the worst restriction on reaching a name that has these addresses. One good address is
 * enough.
 */
enum reachability reachability_classify(const struct address *addresses, size_t count, int port);
