/* cmocka, with the headers that it expects to come first, and what several tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "core/base/arena.h"
#include "store/store.h"

/* The next number of a repeatable sequence, for property tests. `state` starts as the seed. */
uint32_t support_random(uint64_t *state);

/* A new empty directory. support_remove_directory() deletes it whole and frees the name. */
char *support_directory(void);
void support_remove_directory(char *path);

/* Under tests/with-postgres.mjs, the URL of a new database with the schema. Otherwise NULL. */
const char *support_database(struct arena *arena);

/* A store in such a database, or else in `directory`. */
struct store *support_store(const char *directory, const struct clock *clock, const struct log *log,
                            struct error *error);

/* Runs a statement in that database, on a connection of its own. */
void support_run_in_database(const char *url, const char *statement);
