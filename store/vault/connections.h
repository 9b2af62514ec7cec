/* Which connections there are, and their removal. None of this needs the vault's key. */
#pragma once

#include "core/policy/service.h"
#include "store/store.h"

#define CONNECTION_SECRET "secret"
#define CONNECTION_OAUTH "oauth"

/* What a user has stored for the service's present command or upstream. */
struct connection_status {
    bool has_secret[SECRETS_MAX]; /* in the order of the service's secrets */
    bool has_oauth;
    bool is_complete; /* nothing that the service needs is missing */
    /* 0 unless complete. Changes whenever a value is stored, but not when tokens are refreshed. */
    int64_t stamp;
};

/* One indexed read. */
enum store_result store_connection_status(struct store *store, const char *user_id,
                                          const struct service *service,
                                          struct connection_status *status);

/* A member that is NULL or 0 matches everything. */
struct connection_filter {
    const char *user; /* the name */
    const char *service;
    const char *kind;
    const char *name;
    int64_t serial;
};

struct connection_entry {
    const char *user_id;
    const char *user;
    const char *service;
    const char *kind;
    const char *name; /* NULL for CONNECTION_OAUTH */
    const char *destination;
    int64_t serial;
    int64_t created_at;
    struct connection_entry *next;
};

/* By user, service and name. */
enum store_result store_list_connections(struct store *store, struct arena *arena,
                                         const struct connection_filter *filter,
                                         struct connection_entry **first);

/*
 * Audits each row, with `cause` at the end of its detail: "by alice". Upstream tokens are queued
 * for revocation. STORE_NOT_FOUND if nothing matches.
 */
enum store_result store_remove_connections(struct store *store,
                                           const struct connection_filter *filter,
                                           const char *cause);
