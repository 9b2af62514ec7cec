#include "tests/unit/support.h"

#include "core/crypto/random.h"
#include "store/postgres/postgres.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

uint32_t support_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

char *support_directory(void)
{
    const char *parent = getenv("TMPDIR");
    char *path = NULL;
    assert_true(asprintf(&path, "%s/postern-unit-XXXXXX", parent ? parent : P_tmpdir) > 0);
    assert_non_null(mkdtemp(path));
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

void support_remove_directory(char *path)
{
    assert_int_equal(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    free(path);
}

void support_run_in_database(const char *url, const char *statement)
{
    static const struct log log;
    struct error error;
    struct database *database = postgres_open(url, DATABASE_WRITER, NULL, &log, &error);
    assert_non_null(database);
    sql_run(database, statement, NULL);
    assert_int_equal(database_finish(database, STORE_OK), STORE_OK);
    database_close(database);
}

const char *support_database(struct arena *arena)
{
    const char *cluster = getenv("POSTERN_TEST_CLUSTER");
    if (!cluster)
        return NULL;
    const char *name = arena_format(arena, "d%lld", (long long)random_serial());
    support_run_in_database(arena_format(arena, "%s/postgres", cluster),
                            arena_format(arena, "CREATE DATABASE %s TEMPLATE site", name));
    return arena_format(arena, "%s/%s", cluster, name);
}

struct store *support_store(const char *directory, const struct clock *clock, const struct log *log,
                            struct error *error)
{
    struct arena arena = {0};
    const char *url = support_database(&arena);
    struct store *store =
        url ? store_connect(url, clock, log, error) : store_open(directory, clock, log, error);
    arena_free(&arena);
    return store;
}
