/* Schema migrations. Private to store/. */
#pragma once

#include "store/sqlite/database.h"

/* Brings the schema up to date, or leaves it as it was. */
bool database_migrate(struct database *database, const char *path, struct error *error);
