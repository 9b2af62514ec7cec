/*
 * An administrative operation takes an `actor`: the name of the signed-in user who asked for it,
 * or NULL for the command line. This header is private to its folder.
 */
#pragma once

#include "store/audit/audit.h"
#include "store/sqlite/sql.h"

/* "by alice" or "on the command line". The views' triggers say "in SQL". */
const char *actor_phrase(struct arena *arena, const char *actor);

/*
 * store_write(), unless the actor is no longer an enabled admin: then STORE_NOT_FOUND. A page has
 * checked that too, but an admin who kept asking to be enabled would have a request under way when
 * they were cut off, and it would undo that.
 */
enum store_result store_write_as_admin(struct store *store, const char *actor,
                                       store_operation *operation, void *context);

/* sql_audit(), with actor_phrase() at the end of the detail. */
void sql_audit_by(struct database *database, const char *actor, struct audit_event event);
