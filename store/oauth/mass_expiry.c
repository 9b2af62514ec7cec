#include "store/oauth/mass_expiry.h"

#include "store/audit/audit.h"
#include "store/sql/sql.h"

static enum store_result expire_access_tokens(struct database *database, void *context)
{
    (void)context;
    if (sql_changes(
            database,
            "UPDATE token_record SET expires_at = ?1 WHERE kind = 'access' AND expires_at > ?1",
            SQL_VALUES(sql_integer(sql_now(database)))))
        sql_audit(database, &(struct audit_event){.event = "token.shortened",
                                                  .detail = "every access token: until now"});
    return STORE_OK;
}

enum store_result store_expire_access_tokens(struct store *store)
{
    return store_write(store, expire_access_tokens, NULL);
}

static enum store_result revoke_grants(struct database *database, void *context)
{
    (void)context;
    sql_run(database, "DELETE FROM grants", NULL);
    return STORE_OK;
}

enum store_result store_revoke_grants(struct store *store)
{
    return store_write(store, revoke_grants, NULL);
}
