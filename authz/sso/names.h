/* The name of an account that single sign-on creates. */
#pragma once

#include "core/policy/policy.h"

/* Whether a name can keep every letter of `hint`, which may be NULL. Names are ASCII. */
bool sso_names_can_spell(const char *hint);

/*
 * Valid names made from `hint`, which may be NULL, best first. People choose their own hints, so
 * a name that the configuration mentions is never among them: it would bring that name's rights.
 */
struct strings sso_names_offer(struct arena *arena, const struct policy *policy, const char *hint);
