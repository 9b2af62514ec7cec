/*
 * Clients whose first consent page needs other ticks than their request suggests. A name proves
 * nothing, and need not: it only ticks a box that any client could have ticked by asking.
 */
#pragma once

enum client_habit {
    HABIT_NO_STEP_UP = 1 << 0,   /* starts no new authorization after 403 insufficient_scope */
    HABIT_ASKS_FOR_ALL = 1 << 1, /* requests all of the server metadata's scopes_supported */
};

/* A set of enum client_habit; empty for NULL and for any name that is not in the table. */
int known_client_habits(const char *client_name);
