#include "store/mcp/sessions.h"

#include "store/settled_time.h"
#include "store/sql/sql.h"

#define KEPT_PER_SUBJECT 10000

static enum store_result end_session(struct database *database, void *context)
{
    const struct ended_session *session = context;
    sql_run(database,
            "DELETE FROM ended_session WHERE nonce IN"
            " (SELECT nonce FROM ended_session WHERE expires_at <= ?1 LIMIT 16)",
            SQL_VALUES(sql_integer(sql_settled_now(database))));
    int64_t position =
        1 + sql_scalar(database, "SELECT max(position) FROM ended_session WHERE subject = ?1",
                       SQL_VALUES(sql_text(session->subject)));
    sql_run(database,
            "INSERT INTO ended_session (nonce, subject, position, expires_at)"
            " VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING",
            SQL_VALUES(sql_text(session->nonce), sql_text(session->subject), sql_integer(position),
                       sql_integer(session->expires_at)));
    sql_run(database, "DELETE FROM ended_session WHERE subject = ?1 AND position <= ?2",
            SQL_VALUES(sql_text(session->subject), sql_integer(position - KEPT_PER_SUBJECT)));
    /* Other replicas may have the session in memory. */
    if (sql_is_postgres(database))
        sql_run(database, "UPDATE server_record SET access_epoch = access_epoch + 1", NULL);
    return STORE_OK;
}

enum store_result store_end_session(struct store *store, const struct ended_session *session)
{
    struct ended_session context = *session;
    return store_write(store, end_session, &context);
}

static enum store_result find_ended_session(struct database *database, void *context)
{
    const char *const *nonce = context;
    return sql_first(database, "SELECT 1 FROM ended_session WHERE nonce = ?1",
                     SQL_VALUES(sql_text(*nonce)))
               ? STORE_OK
               : STORE_NOT_FOUND;
}

enum store_result store_find_ended_session(struct store *store, const char *nonce)
{
    return store_read(store, find_ended_session, &nonce);
}
