#include "store/mac_fingerprint.h"

#include "store/audit/audit.h"
#include "store/sql/sql.h"

struct digest mac_fingerprint_of(const struct sealer *sealer)
{
    return sealer_mac(sealer, "fingerprint", SLICE(""));
}

static enum store_result find_fingerprint(struct database *database, void *fingerprint)
{
    struct row *row = sql_first(
        database, "SELECT mac_fingerprint FROM continuity_record WHERE mac_fingerprint IS NOT NULL",
        NULL);
    if (!row)
        return STORE_NOT_FOUND;
    *(struct digest *)fingerprint = row_digest(row, 0);
    return STORE_OK;
}

enum store_result store_find_mac_fingerprint(struct store *store, struct digest *fingerprint)
{
    return store_read(store, find_fingerprint, fingerprint);
}

static enum store_result record_fingerprint(struct database *database, void *fingerprint)
{
    if (sql_scalar(database, "SELECT mac_fingerprint != ?1 FROM continuity_record",
                   SQL_VALUES(sql_digest(fingerprint))))
        sql_audit(database, &(struct audit_event){.event = "key.replaced", .detail = "mac.key"});
    sql_run(database, "UPDATE continuity_record SET mac_fingerprint = ?1",
            SQL_VALUES(sql_digest(fingerprint)));
    return STORE_OK;
}

enum store_result store_record_mac_fingerprint(struct store *store, struct digest fingerprint)
{
    return store_write(store, record_fingerprint, &fingerprint);
}

static enum store_result claim_fingerprint(struct database *database, void *fingerprint)
{
    int64_t claimed = sql_changes(database,
                                  "UPDATE continuity_record SET mac_fingerprint = ?1"
                                  " WHERE coalesce(mac_fingerprint, ?1) = ?1",
                                  SQL_VALUES(sql_digest(fingerprint)));
    return claimed ? STORE_OK : STORE_CONFLICT;
}

enum store_result store_claim_mac_fingerprint(struct store *store, struct digest fingerprint)
{
    return store_write(store, claim_fingerprint, &fingerprint);
}
