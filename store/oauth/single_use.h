/*
 * What may be used once: DPoP proofs and pushed requests. Each use is recorded until the thing
 * expires, so it stays spent after a restart.
 *
 * A use counts against its holder alone, who is refused while `limit` of their uses have yet to
 * expire. No record is dropped to make room, since that would allow a replay.
 */
#pragma once

#include "core/base/arena.h"
#include "core/base/waker.h"
#include "core/crypto/digest.h"
#include "store/store.h"

struct single_use {
    struct digest id; /* the same for every holder, so that nobody can use what another has */
    int64_t expires_at;
    const char *holder; /* a principal's subject */
    int64_t limit;
};

enum spend_outcome {
    SPEND_UNAVAILABLE, /* the database cannot answer */
    SPEND_NO_ROOM,
    SPEND_REPEATED, /* or it has just expired, so that the record of a use may be gone */
    SPEND_DONE,
};

/* STORE_CONFLICT if it has been used. */
enum store_result store_check_unspent(struct store *store, const struct digest *id);

enum spend_outcome store_spend(struct store *store, const struct single_use *use);

struct spending;

/* The same without the wait. `arena` must last until `waker` is called; the outcome is then final.
 */
struct spending *store_begin_spend(struct store *store, struct arena *arena,
                                   const struct single_use *use, struct waker waker);
enum spend_outcome store_spend_outcome(const struct spending *spending);

/* Queued, and so ahead of every later write. */
void store_spend_later(struct store *store, const struct single_use *use);

/* Steps of other operations, for store/ alone. The second returns how many records it deleted. */
struct database;
enum spend_outcome sql_spend(struct database *database, const struct single_use *use);
int64_t sql_forget_expired_uses(struct database *database, int64_t count);
