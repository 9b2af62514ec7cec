#include "store/replicas/roster.h"

#include "store/sql/sql.h"

#define LAPSE_SECONDS (INT64_C(3) * REPLICA_REPORT_SECONDS)
#define KEPT_SECONDS 86400

struct report {
    const struct replica *replica;
    bool is_recorded;
};

static enum store_result report_replica(struct database *database, void *context)
{
    const struct report *report = context;
    const struct replica *replica = report->replica;
    /* A process that was killed has left a row under the name of its successor. */
    if (report->is_recorded)
        sql_run(database,
                "DELETE FROM replica_record WHERE name = ?1 OR lapses_at < unixepoch() - ?2",
                SQL_VALUES(sql_text(replica->name), sql_integer(KEPT_SECONDS)));
    sql_run(database,
            "INSERT INTO replica_record (id, name, version, configuration, clock_offset, lapses_at)"
            " VALUES (?1, ?2, ?3, ?4, ?5 - unixepoch(), unixepoch() + ?6)"
            " ON CONFLICT (id) DO UPDATE SET configuration = excluded.configuration,"
            " clock_offset = excluded.clock_offset, lapses_at = excluded.lapses_at",
            SQL_VALUES(sql_text(replica->id), sql_text(replica->name), sql_text(replica->version),
                       sql_digest(&replica->configuration), sql_integer(sql_now(database)),
                       sql_integer(LAPSE_SECONDS)));
    if (report->is_recorded)
        sql_run(database, "UPDATE replica_record SET recorded_last = CAST(id = ?1 AS INTEGER)",
                SQL_VALUES(sql_text(replica->id)));
    return sql_first(database,
                     "SELECT 1 FROM replica_record WHERE recorded_last = 1"
                     " AND lapses_at <= unixepoch() AND configuration != ?1",
                     SQL_VALUES(sql_digest(&replica->configuration)))
               ? STORE_CONFLICT
               : STORE_OK;
}

enum store_result store_report_replica(struct store *store, const struct replica *replica,
                                       bool is_recorded)
{
    return store_write(store, report_replica, &(struct report){replica, is_recorded});
}

static enum store_result retire_replica(struct database *database, void *id)
{
    sql_run(database, "UPDATE replica_record SET lapses_at = unixepoch() WHERE id = ?1",
            SQL_VALUES(sql_text(id)));
    if (sql_first(database, "SELECT 1 FROM replica_record WHERE lapses_at > unixepoch()", NULL))
        return STORE_OK;
    sql_run(database, "DELETE FROM form_reply_record", NULL);
    sql_run(database, "DELETE FROM vault_key_record", NULL);
    sql_run(database, "UPDATE setup_record SET hash = sha256(hash)", NULL);
    return STORE_OK;
}

void store_retire_replica(struct store *store, const char *id)
{
    struct arena arena = {0};
    store_write_later(store, retire_replica, arena_string(&arena, id), &arena);
}

void sql_read_roster(struct database *database, struct arena *arena, struct roster *roster)
{
    struct row *row = sql_first(
        database,
        "SELECT format('PostgreSQL %s, \"%s\" at %s',"
        " split_part(current_setting('server_version'), ' ', 1), current_database(),"
        " coalesce(host(inet_server_addr()) || ' port ' || inet_server_port(), 'a local socket'))",
        NULL);
    *roster = (struct roster){.database = row ? row_text(row, 0, arena) : NULL};
    for (row = sql_first(database,
                         "SELECT id, name, version, configuration, clock_offset FROM replica_record"
                         " WHERE lapses_at > unixepoch() ORDER BY name DESC",
                         NULL);
         row; row = sql_next(row)) {
        struct replica *replica = arena_new(arena, sizeof *replica);
        *replica = (struct replica){
            .id = row_text(row, 0, arena),
            .name = row_text(row, 1, arena),
            .version = row_text(row, 2, arena),
            .configuration = row_digest(row, 3),
            .clock_offset = row_integer(row, 4),
            .next = roster->replicas,
        };
        roster->replicas = replica;
        roster->count++;
    }
}

struct roster_query {
    struct arena *arena;
    struct roster *roster;
};

static enum store_result read_roster(struct database *database, void *context)
{
    const struct roster_query *query = context;
    sql_read_roster(database, query->arena, query->roster);
    return STORE_OK;
}

enum store_result store_read_roster(struct store *store, struct arena *arena, struct roster *roster)
{
    return store_read(store, read_roster, &(struct roster_query){arena, roster});
}
