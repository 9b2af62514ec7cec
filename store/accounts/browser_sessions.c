#include "store/accounts/browser_sessions.h"

#include "store/accounts/user_row.h"
#include "store/audit/audit.h"
#include "store/settled_time.h"
#include "store/sql/sql.h"

#define SESSIONS_PER_USER 256
#define SWEEP_ROWS 32

static void remove_session(struct database *database, const struct digest *hash)
{
    sql_run(database, "DELETE FROM browser_session_record WHERE hash = ?1",
            SQL_VALUES(sql_digest(hash)));
}

static void remove_surplus(struct database *database, const char *user_id)
{
    sql_run(database,
            "DELETE FROM browser_session_record WHERE hash IN"
            " (SELECT hash FROM browser_session_record WHERE expires_at <= ?1 LIMIT ?2)",
            SQL_VALUES(sql_integer(sql_settled_now(database)), sql_integer(SWEEP_ROWS)));
    sql_run(database,
            "DELETE FROM browser_session_record WHERE hash IN"
            " (SELECT hash FROM browser_session_record WHERE user_id = ?1"
            "  ORDER BY expires_at DESC, signed_in_at_ms DESC LIMIT " SQL_NO_LIMIT " OFFSET ?2)",
            SQL_VALUES(sql_text(user_id), sql_integer(SESSIONS_PER_USER)));
}

static enum store_result start_session(struct database *database, void *context)
{
    const struct new_browser_session *session = context;
    const struct user *user = session->user;
    if (!sql_first(
            database,
            "SELECT 1 FROM user_record WHERE id = ?1 AND password_hash IS NOT DISTINCT FROM ?2"
            " AND disabled = 0",
            SQL_VALUES(sql_text(user->id), sql_text(user->password_hash))))
        return STORE_NOT_FOUND;
    if (session->proof && !sql_use_proof(database, user, session->proof))
        return STORE_CONFLICT;
    int64_t at_ms = session->signed_in_at_ms ? session->signed_in_at_ms : sql_now_ms(database);
    sql_run(database,
            "INSERT INTO browser_session_record (hash, user_id, signed_in_at_ms, expires_at,"
            " has_factor) VALUES (?1, ?2, ?3, ?4, ?5)",
            SQL_VALUES(sql_digest(&session->hash), sql_text(user->id), sql_integer(at_ms),
                       sql_integer(sql_now(database) + session->seconds),
                       sql_integer(session->has_factor)));
    if (session->replaces)
        remove_session(database, session->replaces);
    remove_surplus(database, user->id);
    struct audit_event event = {
        .event = session->awaits_factor ? "signin.started" : "signin.succeeded",
        .user = user->name,
        .detail = session->detail,
    };
    sql_audit(database, &event);
    return STORE_OK;
}

enum store_result store_start_browser_session(struct store *store,
                                              const struct new_browser_session *session)
{
    struct new_browser_session context = *session;
    return store_write(store, start_session, &context);
}

struct session_search {
    struct arena *arena;
    const struct digest *hash;
    struct browser_session *session;
};

static enum store_result find_session(struct database *database, void *context)
{
    const struct session_search *search = context;
    struct row *row =
        sql_first(database,
                  "SELECT user_id, signed_in_at_ms, has_factor FROM browser_session_record"
                  " WHERE hash = ?1 AND expires_at > ?2",
                  SQL_VALUES(sql_digest(search->hash), sql_integer(sql_now(database))));
    if (!row)
        return STORE_NOT_FOUND;
    search->session->user_id = row_text(row, 0, search->arena);
    search->session->signed_in_at_ms = row_integer(row, 1);
    search->session->has_factor = row_integer(row, 2);
    return STORE_OK;
}

enum store_result store_find_browser_session(struct store *store, struct arena *arena,
                                             const struct digest *hash,
                                             struct browser_session *session)
{
    return store_read(store, find_session, &(struct session_search){arena, hash, session});
}

struct session_ending {
    const struct digest *hash;
    const char *user_name;
};

static enum store_result end_session(struct database *database, void *context)
{
    const struct session_ending *ending = context;
    remove_session(database, ending->hash);
    sql_audit(database, &(struct audit_event){.event = "signin.ended", .user = ending->user_name});
    return STORE_OK;
}

enum store_result store_end_browser_session(struct store *store, const struct digest *hash,
                                            const char *user_name)
{
    return store_write(store, end_session, &(struct session_ending){hash, user_name});
}
