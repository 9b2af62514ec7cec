/*
 * An administrative operation takes an `actor`: the name of the signed-in user who asked for it, or
 * NULL for the command line. This header is private to store/.
 */
#pragma once

#include "store/audit/audit.h"
#include "store/sql/sql.h"

/* "by alice" or "on the command line". The views' triggers say "in SQL". */
const char *actor_phrase(struct arena *arena, const char *actor);

/*
 * store_write(), unless the actor is no longer an enabled admin: then STORE_NOT_FOUND. The page has
 * checked that too, but outside the transaction. An admin who kept sending "enable me" would have a
 * request in flight when they were disabled, and that request would enable them again.
 */
enum store_result store_write_as_admin(struct store *store, const char *actor,
                                       store_operation *operation, void *context);

/* sql_audit(), with actor_phrase() at the end of the detail. */
void sql_audit_by(struct database *database, const char *actor, struct audit_event event);
