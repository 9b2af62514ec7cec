/*
 * Writes run inside savepoints, so that one failure undoes only its own changes. A savepoint copies
 * every page that is changed under it. So neighbours that can be repeated share one, and only if
 * one of them fails are they all undone and run again, each under its own.
 */
#include "store/sql/group.h"

#include "core/base/memory.h"

static enum store_result run_statement(struct database *database, const char *sql)
{
    sql_run(database, sql, NULL);
    return database_move_on(database, STORE_OK);
}

enum store_result group_begin(struct database *database)
{
    database->driver->begin(database);
    if (database->failure != FAILURE_BUSY)
        return database_finish(database, STORE_OK);
    database->failure = FAILURE_NONE;
    return database_finish(database, STORE_BUSY);
}

enum attempt {
    ATTEMPT_KEPT,
    ATTEMPT_UNDONE,
    ATTEMPT_FATAL, /* the whole transaction is lost, as after a full disk or an I/O error */
};

/* Runs the operations from `first` up to `end`, and undoes them all if one fails. */
static enum attempt attempt(struct database *database, struct link *first, const struct link *end)
{
    if (run_statement(database, "SAVEPOINT attempt") != STORE_OK)
        return ATTEMPT_FATAL;
    bool failed = false;
    for (struct link *link = first; link != end && !failed; link = link->next) {
        struct write *write = CONTAINER_OF(link, struct write, link);
        enum store_result result = write->operation(database, write->context);
        bool is_last = link->next == end || store_is_unavailable(result) || database->failure;
        write->result =
            is_last ? database_finish(database, result) : database_move_on(database, result);
        if (!database->driver->is_in_transaction(database))
            return ATTEMPT_FATAL;
        failed = store_is_unavailable(write->result);
    }
    if ((failed && run_statement(database, "ROLLBACK TO attempt") != STORE_OK) ||
        run_statement(database, "RELEASE attempt") != STORE_OK)
        return ATTEMPT_FATAL;
    return failed ? ATTEMPT_UNDONE : ATTEMPT_KEPT;
}

static bool is_repeatable(struct link *link)
{
    return link && CONTAINER_OF(link, struct write, link)->repeatable;
}

bool group_run(struct database *database, struct link *first)
{
    for (struct link *end = NULL; first; first = end) {
        for (end = first->next; is_repeatable(first) && is_repeatable(end);)
            end = end->next;
        enum attempt together = attempt(database, first, end);
        if (together == ATTEMPT_FATAL)
            return false;
        if (together == ATTEMPT_KEPT || first->next == end)
            continue;
        for (struct link *link = first; link != end; link = link->next) {
            if (attempt(database, link, link->next) == ATTEMPT_FATAL)
                return false;
        }
    }
    return true;
}

enum store_result group_commit(struct database *database)
{
    database->driver->commit(database);
    return database_finish(database, STORE_OK) == STORE_OK ? STORE_OK : group_abandon(database);
}

enum store_result group_abandon(struct database *database)
{
    if (database->driver->is_in_transaction(database))
        sql_run(database, "ROLLBACK", NULL);
    database_finish(database, STORE_FAILED);
    return STORE_FAILED;
}
