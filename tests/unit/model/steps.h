/* Each step does one thing to the server and to the model, and expects them to agree. */
#pragma once

#include "tests/unit/model/world.h"

/* client_steps.c: what clients do. */
void step_call(struct world *world);
void step_register(struct world *world);
void step_authorize(struct world *world);
void step_device(struct world *world);
void step_present(struct world *world);
void step_redeem(struct world *world);

/* Asking for more than was granted yields what was. */
void step_refresh(struct world *world);

void step_revoke(struct world *world);

/* site_steps.c: what users, administrators and time do. */

/* SQLite is changed by the sqlite3 shell, and PostgreSQL on a connection of its own. */
void administer(struct world *world, const char *statement);

void sign_in(struct world *world, size_t index);
void step_sign_in(struct world *world);
void step_disable_user(struct world *world);
void step_disable_client(struct world *world);

/* The token is used just before, so that its row is in the cache. */
void step_withdraw_token(struct world *world);

void step_wait(struct world *world);

/* This also sweeps. */
void step_restart(struct world *world);
