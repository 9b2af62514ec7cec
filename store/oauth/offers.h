/* The members of a bundle that a user has been asked about, for one client. */
#pragma once

#include "core/base/arena.h"
#include "store/store.h"

struct offer {
    const char *user_id;
    const char *client_id;
    const char *bundle;
};

/* Queued. Adds to those on record. A member is given by the name of its read scope. */
void store_note_offer_later(struct store *store, const struct offer *offer, const char *scope);

/* Those on record, queued ones included. NULL if this user was never asked about the bundle. */
enum store_result store_find_offered(struct store *store, struct arena *arena,
                                     const struct offer *offer, const char **scope);
