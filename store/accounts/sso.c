#include "store/accounts/sso.h"

#include "store/sql/sql.h"

#define ATTEMPTS_MAX 4096
#define ATTEMPTS_PER_NETWORK 128
#define SWEEP_ROWS 32

/* As long as the authorization request in `next` can last. */
#define KEPT_SECONDS 3600

struct new_attempt {
    const struct sso_attempt *attempt;
    const char *network;
    int64_t seconds;
};

static void remove_surplus(struct database *database, const char *network)
{
    sql_run(database,
            "DELETE FROM sso_attempt_record WHERE id IN"
            " (SELECT id FROM sso_attempt_record WHERE expires_at <= ?1 LIMIT ?2)",
            SQL_VALUES(sql_integer(sql_now(database) - KEPT_SECONDS), sql_integer(SWEEP_ROWS)));
    sql_run(database,
            "DELETE FROM sso_attempt_record WHERE id IN (SELECT id FROM sso_attempt_record"
            " WHERE network = ?1 ORDER BY expires_at DESC, id DESC LIMIT " SQL_NO_LIMIT
            " OFFSET ?2)",
            SQL_VALUES(sql_text(network), sql_integer(ATTEMPTS_PER_NETWORK)));
    sql_run(database,
            "DELETE FROM sso_attempt_record WHERE id IN (SELECT id FROM sso_attempt_record"
            " ORDER BY expires_at DESC, id DESC LIMIT " SQL_NO_LIMIT " OFFSET ?1)",
            SQL_VALUES(sql_integer(ATTEMPTS_MAX)));
}

static enum store_result begin_attempt(struct database *database, void *context)
{
    const struct new_attempt *new_attempt = context;
    const struct sso_attempt *attempt = new_attempt->attempt;
    sql_run(database,
            "INSERT INTO sso_attempt_record (hash, network, next, signed_in_after_ms, expires_at)"
            " VALUES (?1, ?2, ?3, ?4, ?5)",
            SQL_VALUES(sql_digest(&attempt->hash), sql_text(new_attempt->network),
                       sql_text(attempt->next), sql_integer(attempt->signed_in_after_ms),
                       sql_integer(sql_now(database) + new_attempt->seconds)));
    remove_surplus(database, new_attempt->network);
    return STORE_OK;
}

enum store_result store_begin_sso_attempt(struct store *store, const struct sso_attempt *attempt,
                                          const char *network, int64_t seconds)
{
    return store_write(store, begin_attempt, &(struct new_attempt){attempt, network, seconds});
}

struct attempt_search {
    struct arena *arena;
    struct sso_attempt *attempt;
};

static enum store_result find_attempt(struct database *database, void *context)
{
    const struct attempt_search *search = context;
    struct sso_attempt *attempt = search->attempt;
    struct row *row =
        sql_first(database,
                  "SELECT next, signed_in_after_ms, spent = 1 OR expires_at <= ?2, status, problem"
                  " FROM sso_attempt_record WHERE hash = ?1 AND expires_at > ?2 - ?3",
                  SQL_VALUES(sql_digest(&attempt->hash), sql_integer(sql_now(database)),
                             sql_integer(KEPT_SECONDS)));
    if (!row)
        return STORE_NOT_FOUND;
    attempt->next = row_text(row, 0, search->arena);
    attempt->signed_in_after_ms = row_integer(row, 1);
    attempt->has_ended = row_integer(row, 2);
    attempt->status = (unsigned)row_integer(row, 3);
    attempt->problem = row_text(row, 4, search->arena);
    return STORE_OK;
}

enum store_result store_find_sso_attempt(struct store *store, struct arena *arena,
                                         struct sso_attempt *attempt)
{
    return store_read(store, find_attempt, &(struct attempt_search){arena, attempt});
}

/* It expires too, so that at a limit it gives way to those under way. */
static enum store_result spend_attempt(struct database *database, void *context)
{
    const struct sso_attempt *attempt = context;
    int64_t spent =
        sql_changes(database,
                    "UPDATE sso_attempt_record SET spent = 1, expires_at = ?2"
                    " WHERE hash = ?1 AND spent = 0",
                    SQL_VALUES(sql_digest(&attempt->hash), sql_integer(sql_now(database))));
    return spent ? STORE_OK : STORE_NOT_FOUND;
}

enum store_result store_spend_sso_attempt(struct store *store, struct sso_attempt *attempt)
{
    return store_write(store, spend_attempt, attempt);
}

static enum store_result fail_attempt(struct database *database, void *context)
{
    const struct sso_attempt *attempt = context;
    sql_run(database, "UPDATE sso_attempt_record SET status = ?2, problem = ?3 WHERE hash = ?1",
            SQL_VALUES(sql_digest(&attempt->hash), sql_integer(attempt->status),
                       sql_text(attempt->problem)));
    return STORE_OK;
}

enum store_result store_fail_sso_attempt(struct store *store, struct sso_attempt *attempt)
{
    return store_write(store, fail_attempt, attempt);
}

struct document_search {
    struct arena *arena;
    struct sso_document *document;
};

static enum store_result find_document(struct database *database, void *context)
{
    const struct document_search *search = context;
    struct sso_document *document = search->document;
    struct row *row = sql_first(
        database,
        "SELECT body FROM sso_document_record WHERE kind = ?1 AND url = ?2 AND fresh_until > ?3"
        /* One that would be fresh for more than a day was stored by a clock that was ahead. */
        " AND fresh_until <= ?3 + 86400",
        SQL_VALUES(sql_text(document->kind), sql_text(document->url),
                   sql_integer(sql_now(database))));
    if (!row)
        return STORE_NOT_FOUND;
    document->body = row_text(row, 0, search->arena);
    return STORE_OK;
}

enum store_result store_find_sso_document(struct store *store, struct arena *arena,
                                          struct sso_document *document)
{
    return store_read(store, find_document, &(struct document_search){arena, document});
}

static enum store_result save_document(struct database *database, void *context)
{
    const struct sso_document *document = context;
    sql_run(database,
            "INSERT INTO sso_document_record (kind, url, body, fresh_until)"
            " VALUES (?1, ?2, ?3, ?4)"
            " ON CONFLICT (kind) DO UPDATE SET url = ?2, body = ?3, fresh_until = ?4",
            SQL_VALUES(sql_text(document->kind), sql_text(document->url), sql_text(document->body),
                       sql_integer(sql_now(database) + document->fresh_seconds)));
    return STORE_OK;
}

enum store_result store_save_sso_document(struct store *store, struct sso_document *document)
{
    return store_write(store, save_document, document);
}
