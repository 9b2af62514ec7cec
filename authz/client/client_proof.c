#include "authz/client/client_proof.h"

#include "web/dpop.h"

#define ANONYMOUS_PROOFS_MAX 10000

static struct oauth_error error_of(struct http_problem problem)
{
    return problem.code ? (struct oauth_error){problem.code, problem.description, 400} : OAUTH_OK;
}

struct oauth_error client_proof_refuse(struct arena *arena, const char *reason)
{
    return error_of(dpop_refusal(arena, reason));
}

struct oauth_error client_proof_check(struct client_request *request)
{
    if (!request->endpoint->takes_proof || !http_header(request->http, "DPoP"))
        return OAUTH_OK;
    struct arena *arena = request->arena;
    struct dpop_proof *proof = arena_new(arena, sizeof *proof);
    const struct dpop_request sent = {request->http, request->authz->sealer, NULL,
                                      request->authz->clock};
    struct http_problem problem = dpop_read(&sent, request->response, arena, proof);
    if (!problem.code)
        problem = dpop_refusal(arena, dpop_proof_verify(arena, proof));
    if (!problem.code)
        request->proof = proof;
    return error_of(problem);
}

struct single_use client_proof_anonymous_use(const struct dpop_proof *proof)
{
    return (struct single_use){proof->id, proof->expires_at, "anonymous", ANONYMOUS_PROOFS_MAX};
}

void client_proof_discard(const struct client_request *request)
{
    if (!request->proof)
        return;
    struct single_use use = client_proof_anonymous_use(request->proof);
    store_spend_later(request->authz->store, &use);
}
