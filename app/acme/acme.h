/*
 * Keeps the server's certificate current. An order takes seconds or minutes, so it runs as blocking
 * code on a thread of its own, which sleeps in between. These functions are for the event loop.
 */
#pragma once

#include "app/acme/state.h"
#include "mcp/environment.h"
#include "web/server/tls.h"

struct acme;

/*
 * Presents the stored certificate, if there is one, before it returns. The port must be open, since
 * an order may begin at once. The strings of `settings` are the policy's. NULL on failure.
 */
struct acme *acme_start(const struct mcp_environment *environment, struct tls *tls,
                        const struct acme_settings *settings, const struct policy *policy,
                        struct error *error);

/* After a reload. It takes effect once the order that is running has ended. */
void acme_configure(struct acme *acme, const struct acme_settings *settings,
                    const struct policy *policy);

/* Sets `state`, and returns what acme_state_describe() says of it. */
const char *acme_describe(struct acme *acme, struct arena *arena, struct acme_state *state);

/* Abandons an order within a second, and frees `acme`, which may be NULL. */
void acme_stop(struct acme *acme);
