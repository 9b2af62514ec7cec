/*
 * A bundle offers a member's tool or prompt as MEMBER__NAME. Model APIs take only 1 to 64 of
 * A-Z, a-z, 0-9, "_" and "-". A name that would not fit, or would read as another member's, is
 * shortened and ends in a digest of the member's own name for it, so it is the same in every run.
 */
#pragma once

#include "core/policy/service.h"

/* The member's name if that is short and fit for a model API; otherwise a shortened form. */
const char *bundled_name_prefix(struct arena *arena, const char *member_name);

const char *bundled_name(struct arena *arena, const struct service *bundle,
                         const struct bundle_member *member, const char *own_name);

/*
 * False if the bundle's own includeTools or excludeTools leave out this tool of a member. A name
 * that was shortened is also excluded by a glob that matches it in full.
 */
bool bundle_offers_tool(const struct service *bundle, const struct bundle_member *member,
                        const char *own_name);

/* The member that `name` begins with, or NULL. Sets `rest` to what follows the "__". */
const struct bundle_member *bundled_name_member(const struct service *bundle, const char *name,
                                                const char **rest);

/* False if `name` is not shortened, so that its rest is the member's own name. */
bool bundled_name_ends_in_digest(const char *name);
