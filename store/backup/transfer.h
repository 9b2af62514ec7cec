/*
 * Copies every row between a SQLite file and PostgreSQL, which have the same tables. What only
 * running replicas need (store/replicas/) has no table in SQLite, and stays behind. Private to
 * store/backup/.
 */
#pragma once

#include "store/sql/database.h"

/* Gives the empty `sqlite` the format and one committed state of `postgres`. */
bool transfer_from_postgres(struct database *postgres, struct database *sqlite,
                            struct error *error);

/* Replaces all that `postgres` holds, or nothing. Both have today's format. */
bool transfer_to_postgres(struct database *sqlite, struct database *postgres, struct error *error);

/* 0 if postern has never used the database. */
int64_t transfer_postgres_format(struct database *postgres);

/*
 * Fails if another postern uses the database, since it would go on with the old keys. Otherwise
 * keeps any from starting until this connection ends.
 */
bool transfer_claim_postgres(struct database *postgres, struct error *error);
