/* The store's functions of the same names, for the event loop. See reading.h. */
#pragma once

#include "mcp/rows/reading.h"
#include "store/accounts/users.h"
#include "store/oauth/access.h"
#include "store/vault/connections.h"

enum store_result reading_find_access(struct reading *reading, struct arena *arena,
                                      const struct digest *hash, struct access *access);

/* For a token whose `last_used_at` is about to change. */
void row_cache_forget_access(struct row_cache *cache, const struct digest *hash);

enum store_result reading_find_grant_access(struct reading *reading, struct arena *arena,
                                            int64_t grant_id, struct access *access);
enum store_result reading_has_grant(struct reading *reading, const struct principal *principal,
                                    const char *binding, const char *service);
enum store_result reading_find_user_by_id(struct reading *reading, struct arena *arena,
                                          const char *id, struct user *user);
enum store_result reading_client_redirect_uris(struct reading *reading, struct arena *arena,
                                               const char *client_id, struct strings *uris);
enum store_result reading_find_ended_session(struct reading *reading, const char *nonce);

/* `service` is of `policy`. */
enum store_result reading_connection_status(struct reading *reading, const char *user_id,
                                            const struct policy *policy,
                                            const struct service *service,
                                            struct connection_status *status);
