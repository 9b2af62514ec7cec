/* Deletes a refusal that store/oauth/step_up.h recorded. */
#pragma once

#include "store/oauth/codes.h"

/* Queued. Call this when `approval` grants the scopes that the refused call lacked. */
void store_forget_refusal_later(struct store *store, const struct approval *approval);
