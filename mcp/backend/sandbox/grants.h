/*
 * The sandbox's policy: which paths a child gets. `check` prints the result, and the keeper works
 * it out again at each launch. docs/sandbox.md has the rules.
 */
#pragma once

#include "core/base/error.h"
#include "mcp/backend/sandbox/request.h"

enum grant_kind {
    GRANT_SYSTEM, /* read and run; the same for every service */
    GRANT_DEVICE, /* read and write */
    GRANT_LIST,   /* the names in a folder */
    GRANT_READ,   /* and run */
    GRANT_WRITE,
    GRANT_KIND_COUNT,
};

struct sandbox_grants {
    struct strings paths[GRANT_KIND_COUNT]; /* resolved; some may not exist */
    const char *directory;                  /* to start in; NULL for the home */
};

enum grants_result {
    GRANTS_OK,
    GRANTS_EXPOSE, /* a path that was asked for holds something private */
    GRANTS_LINKED, /* or leads through a link that a child could have planted */
};

/* Everything but the home. */
enum grants_result grants_decide(struct arena *arena, const struct sandbox_request *request,
                                 struct sandbox_grants *grants, struct error *error);

/*
 * Adds each path that the request could make writable, now or once it exists. One that leads
 * through a link in its SANDBOX_WRITABLE is left out, since no launch is granted it.
 */
void grants_add_writable(struct arena *arena, const struct sandbox_request *request,
                         struct strings *writable);
