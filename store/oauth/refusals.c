#include "store/oauth/refusals.h"

#include "store/sqlite/sql.h"

static enum store_result forget_refusal(struct database *database, void *context)
{
    const struct approval *approval = context;
    sql_run(database,
            "DELETE FROM refusal_record WHERE user_id = ?1 AND client_id = ?2 AND service = ?3",
            SQL_VALUES(sql_text(approval->user_id), sql_text(approval->client_id),
                       sql_text(approval->service)));
    return STORE_OK;
}

void store_forget_refusal_later(struct store *store, const struct approval *approval)
{
    struct arena arena = {0};
    struct approval *copy = arena_new(&arena, sizeof *copy);
    copy->user_id = arena_string(&arena, approval->user_id);
    copy->client_id = arena_string(&arena, approval->client_id);
    copy->service = arena_string(&arena, approval->service);
    store_write_later(store, forget_refusal, copy, &arena);
}
