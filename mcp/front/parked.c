#include "mcp/front/parked.h"

#include "mcp/front/submission.h"

#include <stdlib.h>

struct parked {
    struct kept_access access;
    struct arena arena;
    struct auth_context auth;
    struct requirement requirement;
    struct lease lease;
    void (*lost)(void *context);
    void *context;
};

static bool allows(struct lease *lease, const struct auth_context *now)
{
    const struct parked *parked = CONTAINER_OF(lease, struct parked, lease);
    return authorize_call(now, &parked->requirement) == PERMISSION_GRANTED;
}

static void lease_ended(struct lease *lease, struct ending ending)
{
    (void)ending;
    const struct parked *parked = CONTAINER_OF(lease, struct parked, lease);
    parked->lost(parked->context);
}

static void release(struct kept_access *access)
{
    struct parked *parked = CONTAINER_OF(access, struct parked, access);
    lease_release(&parked->lease);
    arena_free(&parked->arena);
    free(parked);
}

struct kept_access *parked_keep_access(struct call *call, void (*lost)(void *context),
                                       void *context)
{
    const struct submission *submission = CONTAINER_OF(call, struct request, call)->submission;
    struct parked *parked = memory_new(sizeof(*parked));
    parked->access.release = release;
    parked->lost = lost;
    parked->context = context;
    parked->auth = auth_context_keep(&parked->arena, &submission->auth);
    parked->requirement = call->requirement;
    parked->requirement.tool = arena_string(&parked->arena, call->requirement.tool);
    parked->requirement.member = arena_string(&parked->arena, call->requirement.member);
    parked->lease = (struct lease){
        .auth = &parked->auth,
        .at_expiry = AT_EXPIRY_FINISH,
        .allows = allows,
        .end = lease_ended,
    };
    lease_hold(submission->front->leases, &parked->lease);
    return &parked->access;
}
