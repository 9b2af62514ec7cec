/* The two halves of a user's login at an upstream: OAuth 2.1 §4.1, with MCP's additions. */
#pragma once

#include "upstream/login.h"
#include "web/form.h"

/* Fills in `attempt`, to be kept under `state`, and the URL that the browser is sent to. */
const char *upstream_authorization_begin(struct upstream_context *context, const char *user_id,
                                         const char *state, struct upstream_login *attempt,
                                         const char **url);

/* Checks the authorization response, redeems its code, and stores the login. */
const char *upstream_authorization_finish(struct upstream_context *context, const char *user_id,
                                          const char *user_name, const struct form *response,
                                          struct upstream_login *attempt);
