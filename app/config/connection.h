/* Reads `secrets` and `oauth`, and checks the rules of connections. Private to this folder. */
#pragma once

#include "app/config/backend.h"
#include "app/config/expand.h"

/* After the rest of the backend has been read with `expansion`. */
bool connection_read(struct reader *reader, const struct item *entry,
                     const struct backend_items *items, struct expansion *expansion,
                     struct backend_settings *backend);

/* Settles where the vault's key is, and makes the checks that concern all the services. */
bool connections_complete(const struct config_options *options, struct config *config,
                          struct error *error);
