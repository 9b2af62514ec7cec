/* What authz/login/recent_forms.h remembers, for replicas to share. PostgreSQL only. */
#pragma once

#include "core/base/arena.h"
#include "core/crypto/digest.h"
#include "store/store.h"

/*
 * STORE_CONFLICT, with the holder's lane in `lane`, if the form is being handled. The claim of a
 * replica that died lapses after a minute.
 */
enum store_result store_claim_form(struct store *store, const struct digest *hash, int64_t *lane);

/* Queued, so that it is not lost in an outage. */
void store_release_form(struct store *store, const struct digest *hash);

struct form_reply {
    struct digest hash;
    const char *user_id;
    struct slice encrypted;
    int64_t seconds; /* for which it is kept */
};

/* Replaces the user's earlier reply. */
enum store_result store_keep_form_reply(struct store *store, struct form_reply reply);

/* Absent if there is none. */
struct slice store_find_form_reply(struct store *store, struct arena *arena,
                                   const struct digest *hash);
