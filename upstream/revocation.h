/* Revokes upstream the logins that were removed here, by any process. */
#pragma once

#include "core/policy/policy.h"
#include "store/store.h"

/* Deals with one that is due. False if there was none, or if it could not be dealt with. */
bool upstream_revoke_next(struct store *store, const struct policy *policy,
                          const struct clock *clock);
