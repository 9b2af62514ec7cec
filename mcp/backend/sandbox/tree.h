/* Copying and removing what a child has written. Neither follows a link, and both block. */
#pragma once

#include <stdbool.h>

/* Copies the folder `from` to the new folder `to`. A link into `from` comes to lead into `final`.
 */
bool tree_copy(const char *from, const char *to, const char *final);

/* Whatever its depth and modes. False if some is left, as when a process still writes there. */
bool tree_remove(int parent, const char *name);
