/* The queue of upstream logins whose connection was removed, and which are yet to be revoked. */
#pragma once

#include "store/vault/values.h"

struct revocation {
    int64_t serial;
    struct connection connection; /* its user and service may be gone */
    struct slice value;           /* absent if it does not open */
    int64_t attempts;             /* that have failed */
};

/* Both give STORE_NOT_FOUND unless a queued one is due. The second gives it to one replica. */
enum store_result store_revocation_is_due(struct store *store);
enum store_result store_next_revocation(const struct vault *vault, struct arena *arena,
                                        struct revocation *revocation);

/* Those of the service that have been tried as often wait too, so they delay no other service. */
enum store_result store_postpone_revocation(struct store *store,
                                            const struct revocation *revocation, int64_t seconds);

/* Takes it off the queue, and audits `event` unless that is NULL. */
enum store_result store_finish_revocation(struct store *store, const struct revocation *revocation,
                                          const char *event, const char *detail);
