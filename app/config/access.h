/* Who may use a service, and its scopes. Private to this folder. */
#pragma once

#include "app/config/service.h"

/* The target is a struct service. */
setting_reader read_allow;

/* Reads the draft's toolScopes, scopeAllow and initialScopes, once its backend's kind is known. */
bool read_scope_settings(struct reader *reader, struct service_draft *draft);

/* The target of both is a struct service_defaults. */
setting_reader read_default_allow;
setting_reader read_default_initial_scopes;

/* The draft's service, with the defaults for what its entry left out. */
struct service service_with_defaults(const struct service_draft *draft,
                                     const struct service_defaults *defaults);

/* Why this is neither "*", a user nor an @group; or NULL. */
const char *allow_entry_problem(const char *entry);
