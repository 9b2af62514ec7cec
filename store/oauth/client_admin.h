/* Searching and changing clients, for the command line and the pages. */
#pragma once

#include "core/base/arena.h"
#include "store/store.h"

struct client_filter {
    const char *search;  /* a part of the name or the id, in any case; or NULL */
    bool only_connected; /* with a grant */
    int64_t before;      /* a client's `position`, or 0 */
    int64_t limit;
};

struct client_entry {
    int64_t position;
    const char *id;
    const char *name;
    const char *kind;
    bool disabled;
    int64_t created_at;
    int64_t grants;
    struct client_entry *next;
};

/* Newest first. */
enum store_result store_list_clients(struct store *store, struct arena *arena,
                                     const struct client_filter *filter,
                                     struct client_entry **first);

enum client_change {
    CLIENT_DISABLE,
    CLIENT_ENABLE,
    CLIENT_REMOVE, /* revokes its grants too */
};

/* Audited with its `actor` (store/audit/actor.h). STORE_NOT_FOUND if there is no such client. */
enum store_result store_change_client(struct store *store, const char *client_id,
                                      enum client_change change, const char *actor);
