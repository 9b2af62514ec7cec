/*
 * The access token for a user's calls to an upstream, refreshed when need be.
 *
 * A server that rotates refresh tokens takes a second use of one for theft. So a refresh first
 * claims the login in the database, which holds across processes, and stores the new tokens before
 * anybody uses them. Only the upstream's own word that the login is over removes it.
 */
#pragma once

#include "upstream/login.h"

struct access_request {
    const char *user_id;
    const char *user_name;
    const char *refused; /* the access token that the upstream answered with 401, or NULL */
    bool may_fetch;
};

struct upstream_access {
    enum {
        ACCESS_FAILED,      /* for now; the login is kept */
        ACCESS_NEEDS_LOGIN, /* the user must connect again */
        ACCESS_ENDED,       /* likewise, and no login is stored any more */
        ACCESS_NEEDS_FETCH, /* ask again, with `may_fetch` */
        ACCESS_CLAIMED,     /* by another refresh; ask again in a moment */
        ACCESS_READY,
    } result;
    const char *problem; /* of the first three */

    const char *token;
    const char *scope;     /* that it was granted, or NULL */
    int64_t refresh_at_ms; /* when to ask again; 0 for once it is refused */
};

struct upstream_access upstream_access(struct upstream_context *context,
                                       const struct access_request *request);
