#include "store/audit/actor.h"

/* Short enough that the audit log's own bound never cuts the actor off. */
#define DETAIL_FORMAT "%.400s, %s"

const char *actor_phrase(struct arena *arena, const char *actor)
{
    return actor ? arena_format(arena, "by %s", actor) : "on the command line";
}

struct admin_write {
    const char *actor;
    store_operation *operation;
    void *context;
};

static enum store_result write_if_admin(struct database *database, void *context)
{
    const struct admin_write *request = context;
    if (request->actor &&
        !sql_scalar(database, "SELECT admin = 1 AND disabled = 0 FROM user_record WHERE name = ?1",
                    SQL_VALUES(sql_text(request->actor))))
        return STORE_NOT_FOUND;
    return request->operation(database, request->context);
}

enum store_result store_write_as_admin(struct store *store, const char *actor,
                                       store_operation *operation, void *context)
{
    return store_write(store, write_if_admin, &(struct admin_write){actor, operation, context});
}

void sql_audit_by(struct database *database, const char *actor, struct audit_event event)
{
    struct arena arena = {0};
    const char *phrase = actor_phrase(&arena, actor);
    event.detail =
        event.detail ? arena_format(&arena, DETAIL_FORMAT, event.detail, phrase) : phrase;
    sql_audit(database, &event);
    arena_free(&arena);
}
