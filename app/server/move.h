/*
 * The steps of a restore that take a site from one kind of database to the other. A backup is
 * always unpacked as a SQLite data directory first, the `stage`.
 */
#pragma once

#include "app/server/restore.h"

/* A backup of PostgreSQL has its signing keys in a table. This makes files of them. */
bool move_keys_to_files(struct store *store, const char *stage, struct error *error);

/*
 * Puts the stage's database and signing keys into PostgreSQL, and leaves in the stage only what a
 * replica's directory holds. What PostgreSQL held goes to a backup in the directory `aside`.
 */
bool move_to_postgres(struct restoration *restoration, struct arena *arena, const char *stage,
                      const char *aside, struct error *error);
