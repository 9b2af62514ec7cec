/* What the running server says of itself, as `postern status --json` prints it. */
#pragma once

#include "app/acme/acme.h"
#include "app/server/heartbeat.h"
#include "app/server/reload.h"
#include "mcp/backend/backends.h"

/* The results belong to the arena. */
json_t *status_of_server(struct arena *arena, const struct reload *reload,
                         struct backends *backends);
json_t *status_of_reload(struct arena *arena, const struct reload *reload);

/* Null if `tls` is NULL. `acme` may be NULL. */
json_t *status_of_certificate(struct arena *arena, struct tls *tls, struct acme *acme);

/* In the form of the other commands' JSON; null for 0. */
void status_set_time(struct arena *arena, json_t *object, const char *name, int64_t seconds);

/* Never has the URL, which may hold a password. */
json_t *status_of_database(struct arena *arena, const struct heartbeat *heartbeat);
