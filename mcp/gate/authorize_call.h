/*
 * Decides whether a caller may make a call. Listing a tool, calling it, sending a call that had to
 * wait, and keeping it open after access changed all come here.
 *
 * A method needs a fixed scope. A tool needs the scopes that toolScopes gives it; failing that,
 * read if the caller's own backend lists it as read-only (mcp/catalogue.h), and otherwise write.
 */
#pragma once

#include "mcp/catalogue.h"
#include "mcp/gate/auth_context.h"

/* What a request's permission depends on. */
struct requirement {
    scope_set scopes; /* of its method */
    const char *tool; /* of tools/call; otherwise NULL */
    bool listed;      /* the backend lists that tool */
    bool read_only;   /* and marks it readOnlyHint */
};

enum permission {
    PERMISSION_DENIED,  /* no scope that the caller may hold would help */
    PERMISSION_STEP_UP, /* a token with more scope would */
    PERMISSION_GRANTED,
};

/* Sets `listed` and `read_only`. Returns the tool's definition, or absent if it is not listed. */
struct slice requirement_read_catalogue(struct requirement *requirement,
                                        const struct catalogue *catalogue);

/* Every scope that the request needs, held or not. */
scope_set required_scopes(const struct service *service, const struct requirement *requirement);

enum permission authorize_call(const struct auth_context *auth,
                               const struct requirement *requirement);

/* The same, for the tool as a later catalogue describes it. */
bool authorize_call_again(const struct auth_context *auth, const struct requirement *requirement,
                          const struct catalogue *catalogue);

/* Whether a granted call would be refused if its tool stopped being read-only. */
bool authorization_needs_read_only(const struct auth_context *auth,
                                   const struct requirement *requirement);

/* Whether some catalogue would make the answer PERMISSION_STEP_UP. */
bool authorization_may_need_step_up(const struct auth_context *auth,
                                    const struct requirement *requirement);

/* A tool that a step-up could unlock is listed, because calling it is how a step-up starts. */
bool authorize_listing(const struct auth_context *auth, const struct catalogue_tool *tool);
