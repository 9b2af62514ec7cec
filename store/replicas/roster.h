/*
 * Which replicas run, and with what. Each reports at intervals, and nothing is decided by this but
 * what commands are told. Times go by the database's clock. PostgreSQL only.
 */
#pragma once

#include "core/crypto/digest.h"
#include "core/policy/policy.h"
#include "store/store.h"

#define REPLICA_REPORT_SECONDS 10

struct replica {
    const char *id;   /* random for each process */
    const char *name; /* its host and address */
    const char *version;
    struct digest configuration;
    int64_t clock_offset; /* its clock minus the database's; the store sets this */
    struct replica *next;
};

/*
 * `is_recorded` says that the replica has just recorded its services. STORE_CONFLICT asks it to do
 * so: the replica that did so last has gone, and had another configuration.
 */
enum store_result store_report_replica(struct store *store, const struct replica *replica,
                                       bool is_recorded);

/*
 * Queued. The setup link, the replies to forms and the claim of a vault key end with the last
 * replica, as in a restart.
 */
void store_retire_replica(struct store *store, const char *id);

struct roster {
    const char *database;     /* its product, version, name and address */
    struct replica *replicas; /* those that have reported lately, by name */
    size_t count;
};

enum store_result store_read_roster(struct store *store, struct arena *arena,
                                    struct roster *roster);

/* For an operation of store/. */
struct database;
void sql_read_roster(struct database *database, struct arena *arena, struct roster *roster);
