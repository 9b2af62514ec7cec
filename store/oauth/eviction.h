/* What makes way when clients or grants reach their limits. Private to this folder. */
#pragma once

#include "store/oauth/grant_row.h"

/* After a write that made `client_id` heavier. That client itself stays. */
void sql_evict_unused_clients(struct database *database, const char *client_id, int64_t limit);

/* After `grant` was made: keeps its client for good, and its user within `limit` grants. */
void sql_make_room_for_grant(struct database *database, const struct grant *grant, int64_t limit);
