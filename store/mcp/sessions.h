/* MCP sessions that a client ended before their ids expired. */
#pragma once

#include "store/store.h"

struct ended_session {
    const char *nonce;
    const char *subject;
    int64_t expires_at;
};

/*
 * Only each subject's latest 10,000 are kept. An older id would open its session again, for its
 * owner alone, which is less harm than a table that one user can grow without bound.
 */
enum store_result store_end_session(struct store *store, const struct ended_session *session);

/* STORE_OK if it was ended, STORE_NOT_FOUND if not. */
enum store_result store_find_ended_session(struct store *store, const char *nonce);
