#include "store/accounts/sent_forms.h"

#include "store/sql/sql.h"

struct sent_form {
    const char *user_id;
    const struct digest *hash;
};

static enum store_result add_sent_form(struct database *database, void *context)
{
    const struct sent_form *form = context;
    sql_run(database,
            "INSERT INTO sent_form_record (user_id, hash)"
            " SELECT id, ?2 FROM user_record WHERE id = ?1 ON CONFLICT DO NOTHING",
            SQL_VALUES(sql_text(form->user_id), sql_digest(form->hash)));
    sql_run(database,
            "DELETE FROM sent_form_record WHERE id IN (SELECT id FROM sent_form_record"
            " WHERE user_id = ?1 ORDER BY id DESC LIMIT " SQL_NO_LIMIT " OFFSET ?2)",
            SQL_VALUES(sql_text(form->user_id), sql_integer(SENT_FORMS_PER_USER)));
    return STORE_OK;
}

enum store_result store_add_sent_form(struct store *store, const char *user_id,
                                      const struct digest *hash)
{
    return store_write(store, add_sent_form, &(struct sent_form){user_id, hash});
}

static enum store_result find_sent_form(struct database *database, void *context)
{
    const struct sent_form *form = context;
    return sql_first(database, "SELECT 1 FROM sent_form_record WHERE hash = ?1",
                     SQL_VALUES(sql_digest(form->hash)))
               ? STORE_OK
               : STORE_NOT_FOUND;
}

enum store_result store_find_sent_form(struct store *store, const struct digest *hash)
{
    return store_read(store, find_sent_form, &(struct sent_form){.hash = hash});
}
