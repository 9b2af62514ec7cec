/* The end of a refusal that store/oauth/step_up.h noted. */
#pragma once

#include "store/oauth/codes.h"

/* Queued. For the user, client and service of an approval that gives what was lacking. */
void store_forget_refusal_later(struct store *store, const struct approval *approval);
