/* The seccomp filter, for what this kernel's Landlock does not stop. */
#pragma once

#include "core/base/error.h"

/* Filters the calling thread for good. Returns the descriptor for supervisor_start(), or -1. */
int filter_install(int landlock_abi, bool offline, struct error *error);
