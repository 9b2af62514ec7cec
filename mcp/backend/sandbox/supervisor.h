/*
 * A thread of the keeper that decides the calls which a filter cannot, because they depend on whose
 * file or process is meant. npm must be able to chmod its own files and a server to end its own
 * children, but neither may touch another's.
 */
#pragma once

#include "core/base/text.h"

/* `listener` comes from filter_install(). `writable` is resolved, and lives as long as the process.
 */
bool supervisor_start(int listener, struct strings writable);
