/* The time by which expired rows are deleted. Private to store/. */
#pragma once

#include "store/sql/sql.h"

/* A time that has surely passed, even if the clock has jumped forward. Never after sql_now(). */
int64_t sql_settled_now(struct database *database);

/* Brings the record of that time up to date, when it is due. The sweep calls it. */
void sql_settle_time(struct database *database);
