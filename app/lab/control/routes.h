/* The lab's own routes: the live page at /lab, the API below /lab/api/, and automatic consent. */
#pragma once

#include "app/lab/lab.h"

struct route_table control_routes(struct lab *lab);

/* Whether the path is one of the page or the API, and so no part of a client's exchange. */
bool control_owns_path(const char *path);
