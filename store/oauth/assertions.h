/* What RFC 7523 needs us to remember: a client's published keys, and spent assertions. */
#pragma once

#include "core/base/arena.h"
#include "store/store.h"

struct client_keys {
    const char *client_id;
    const char *uri;
    const char *keys; /* a JWK Set; NULL if no fetch has succeeded */
    int64_t fresh_until;
    int64_t tried_at;
    int64_t misses; /* fetches in a row that verified nothing */
};

/* Reads `client_id` and `uri`. Sets the rest, unless that URI was never tried for the client. */
enum store_result store_find_client_keys(struct store *store, struct arena *arena,
                                         struct client_keys *keys);

/*
 * NULL `keys` leave those that were last saved for the same URI. They add to the weight of an
 * unused client, so others may be evicted as by store_add_client().
 */
enum store_result store_save_client_keys(struct store *store, const struct client_keys *keys,
                                         int64_t unused_limit);

/*
 * STORE_CONFLICT if too many assertions are remembered already: of this client, or, if no user
 * has approved it, of such clients on `network` or in all. Sets `approved`.
 */
enum store_result store_find_room_for_assertion(struct store *store, const char *client_id,
                                                const char *network, bool *approved);

/*
 * Likewise for the assertions of the JWT bearer grant. They are spent with their `subject` in place
 * of a client's id, from which it differs by holding a space.
 */
enum store_result store_find_room_for_subject(struct store *store, const char *subject);

/*
 * STORE_CONFLICT if the client has used this `jti` in an assertion that is still valid. `network`
 * is NULL for an approved client.
 */
enum store_result store_spend_assertion(struct store *store, const char *client_id, const char *jti,
                                        int64_t expires_at, const char *network);
