/* Eviction of clients and grants at their limits. Private to store/oauth/. */
#pragma once

#include "store/oauth/grant_row.h"

/* Call this after a write that added to the weight of `client_id`, which is never evicted. */
void sql_evict_unused_clients(struct database *database, const char *client_id, int64_t limit);

/*
 * Call this after creating `grant`. Marks its client as used, which exempts it from eviction, and
 * keeps its user within `limit` grants.
 */
void sql_make_room_for_grant(struct database *database, const struct grant *grant, int64_t limit);
