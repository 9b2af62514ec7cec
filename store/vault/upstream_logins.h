/* What surrounds a login at an upstream: the attempts that lead to it, and the scope it lacks. */
#pragma once

#include "store/vault/values.h"

enum attempt_stage {
    ATTEMPT_OPEN,
    ATTEMPT_SPENT, /* the browser is back, and its code is being redeemed */
    ATTEMPT_ENDED,
};

struct upstream_attempt {
    struct digest hash;
    struct connection connection;
    struct slice value; /* sealed in the table; absent if it does not open */
    enum attempt_stage stage;
    const char *problem; /* of one that has ended; NULL if it succeeded */
};

/* It lasts half an hour. A user has only a few at a time, and the oldest gives way. */
enum store_result store_begin_upstream_attempt(const struct vault *vault,
                                               struct upstream_attempt *attempt);

/* Takes the `hash`, and fills in the rest. */
enum store_result store_find_upstream_attempt(const struct vault *vault, struct arena *arena,
                                              struct upstream_attempt *attempt);

/* Stores its `stage` and `problem`. STORE_CONFLICT unless it was at the stage before. */
enum store_result store_advance_upstream_attempt(struct store *store,
                                                 struct upstream_attempt *attempt);

struct upstream_history {
    const char *wanted_scope; /* or NULL */
    bool has_open_attempt;    /* the last time that the user was sent there, they did not return */
};

enum store_result store_find_upstream_history(struct store *store, struct arena *arena,
                                              const struct connection *connection,
                                              struct upstream_history *history);

/* Adds to the wanted scope, up to a bound. Queued, so the event loop may call it. */
void store_want_upstream_scope(struct store *store, const struct connection *connection,
                               const char *scope);

/*
 * After a new login: no more scope is wanted, and the client is known to work. An earlier login
 * is no longer to be revoked, since the server may have put both under one grant.
 */
enum store_result store_note_upstream_login(struct store *store,
                                            const struct connection *connection,
                                            const char *client_id);
