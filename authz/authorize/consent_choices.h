/* The boxes of the consent page, with the tools that each unlocks. */
#pragma once

#include "authz/authorize/consent.h"

/* Sets the page's `scopes` or, for a bundle, its `members`, each of which has `scopes`. */
enum store_result consent_choices_describe(struct page_request *page, const struct consent *consent,
                                           scope_set ticked);

/* A name is cut short, so that it cannot pass a sentence off as ours or crowd out a warning. */
const char *consent_shortened(struct arena *arena, const char *name);
