/* The driver for PostgreSQL. Private to store/. In a build without libpq, these fail and say so. */
#pragma once

#include "store/sql/database.h"

/* An advisory lock. Each writer shares it while it is connected, and a restore takes it alone. */
#define POSTGRES_PRESENCE_LOCK "1886614639"

/*
 * A writer connects now, and again only when it begins a transaction. A reader connects whenever
 * it needs to. No error quotes the URL, which may hold a password.
 */
struct database *postgres_open(const char *url, enum database_role role, const struct clock *clock,
                               const struct log *log, struct error *error);

/* Brings the schema up to date, or leaves it as it was. */
bool postgres_migrate(struct database *database, struct error *error);
