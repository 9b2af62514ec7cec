/* What administrators read about the server as a whole: the audit log, its activity, totals. */
#pragma once

#include "core/base/arena.h"
#include "store/audit/audit.h"

/*
 * The members of `like` may be NULL, and ignore the case of ASCII letters. `event` and `detail`
 * match in part, and the others in full. `client_id` also matches a part of the client's name, and
 * the event "refused" matches all that store_count_activity() counts as refusals.
 */
struct audit_filter {
    struct audit_event like;
    int64_t since;
    int64_t until;  /* only earlier rows */
    int64_t before; /* a row's id, or 0 */
    int64_t after;  /* likewise */
    int64_t limit;
    bool oldest_first;
};

/*
 * Sets `since` and `until` to the first and the last of a run of days, such as "2027-01-31", in
 * UTC. Either may be NULL. Returns NULL, or the one that is no date.
 */
const char *audit_filter_set_days(struct audit_filter *filter, const char *first, const char *last);

struct audit_entry {
    int64_t id;
    int64_t at;
    struct audit_event event;
    const char *client_name; /* NULL if it has none, or was removed long ago */
    bool is_refusal;
    struct audit_entry *next;
};

/* Newest first by default. An index for each filter would slow every tool call, so this scans. */
enum store_result store_list_audit(struct store *store, struct arena *arena,
                                   const struct audit_filter *filter, struct audit_entry **first);

/* The rows that match, whatever `before` and `limit` are. */
enum store_result store_count_audit(struct store *store, const struct audit_filter *filter,
                                    int64_t *count);

/* The audit rows from `start` up to, but without, `end`. */
struct activity {
    int64_t start;
    int64_t end;
    int64_t events;
    int64_t refusals; /* among those */
};

/* Fills in the counts of each period. */
enum store_result store_count_activity(struct store *store, struct activity *periods, size_t count);

struct totals {
    int64_t users;
    int64_t clients;
    int64_t grants;
};

enum store_result store_count_totals(struct store *store, struct totals *totals);
