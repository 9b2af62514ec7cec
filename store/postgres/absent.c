/* Takes the place of this folder's other files in a build without libpq. */
#include "store/postgres/postgres.h"

#define ABSENT "this postern was built without PostgreSQL; install libpq-dev, and build it again"

struct database *postgres_open(const char *url, enum database_role role, const struct clock *clock,
                               const struct log *log, struct error *error)
{
    (void)url;
    (void)role;
    (void)clock;
    (void)log;
    error_set(error, ABSENT);
    return NULL;
}

bool postgres_migrate(struct database *database, struct error *error)
{
    (void)database;
    return error_set(error, ABSENT);
}
