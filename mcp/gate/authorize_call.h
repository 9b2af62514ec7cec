/*
 * Decides whether a caller may make a call. Listing a tool, calling it, sending a call that had to
 * wait, keeping it open after access changed, and using the task that it created all come here.
 *
 * A method needs a fixed scope. A tool needs the scopes that toolScopes gives it; failing that,
 * read if the caller's own backend lists it as read-only (mcp/catalogue.h), and otherwise write.
 * In a bundle these are the scopes and the rules of the request's member.
 */
#pragma once

#include "mcp/call.h"
#include "mcp/gate/auth_context.h"

enum permission {
    PERMISSION_DENIED,  /* no scope that the caller may hold would help */
    PERMISSION_STEP_UP, /* a token with more scope would */
    PERMISSION_GRANTED,
};

/* Sets `listed` and `read_only`. Returns the tool's definition, or absent if it is not listed. */
struct slice requirement_read_catalogue(struct requirement *requirement,
                                        const struct catalogue *catalogue);

/* Every scope that the request needs, held or not. */
scope_set required_scopes(const struct auth_context *auth, const struct requirement *requirement);

enum permission authorize_call(const struct auth_context *auth,
                               const struct requirement *requirement);

/* For a backend, which knows a caller by the scopes that it holds: whether that is granted. */
bool authorize_caller(const struct caller *caller, const struct requirement *requirement);

/*
 * Whether a granted call would be refused if its tool stopped being read-only. A backend whose
 * tools can change must then ask the second function, with a current list, each time that it is
 * about to send the call.
 */
bool authorization_needs_read_only(const struct call *call);
bool authorize_call_again(const struct call *call, const struct catalogue *catalogue);

/* Whether some catalogue would make the answer PERMISSION_STEP_UP. */
bool authorization_may_need_step_up(const struct auth_context *auth,
                                    const struct requirement *requirement);

/* A tool that a step-up could unlock is listed, because calling it is how a step-up starts. */
bool authorize_listing(const struct auth_context *auth, const struct catalogue_tool *tool);

/* The same for a bundle, given the caller that it made for the tool's member. */
bool authorize_bundled_listing(const struct service *bundle, const struct caller *of_member,
                               const struct catalogue_tool *tool);
