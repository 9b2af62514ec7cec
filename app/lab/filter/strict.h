/* --strict: refuses the sloppy requests that the server puts up with for real clients' sake. */
#pragma once

#include "app/lab/filter/exchange.h"

void strict_check(struct lab_exchange *exchange);
