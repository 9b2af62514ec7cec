/* Times as people read them. */
#pragma once

#include "core/base/arena.h"

#include <stdint.h>

/* "2027-01-31 14:05:09", in UTC, as the SQL views show it. */
const char *utc_text(struct arena *arena, int64_t seconds);
