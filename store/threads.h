/* Which threads may wait for a remote store. */
#pragma once

#include "store/store.h"

/* For the event loop: with a remote store, a read or an awaited write on it now aborts. */
void store_keep_off_thread(struct store *store);

/*
 * Gives this thread the connection that no other may take, so that its reads queue behind nobody's.
 * The thread that had it must read no more.
 */
void store_take_reserved_reader(struct store *store);
