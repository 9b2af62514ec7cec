#include "upstream/revocation.h"

#include "store/vault/revocations.h"
#include "upstream/client.h"
#include "upstream/token.h"

#define RETRY_SECONDS 2 /* which doubles each time, so the last comes after about three days */
#define ATTEMPTS_MAX 18

/* If the service is gone or leads elsewhere, the login's own origin is all that is trusted. */
static const struct service *service_for(const struct upstream_context *context,
                                         const struct connection *connection, const char *url)
{
    const struct service *service = policy_service_named(context->policy, connection->service);
    if (service && text_equal(service->backend.connection.destination, connection->destination))
        return service;
    struct service *former = arena_new(context->arena, sizeof *former);
    former->backend.url = url;
    return former;
}

static enum store_result revoke_queued(struct upstream_context *context,
                                       const struct revocation *revocation)
{
    struct store *store = context->vault->store;
    struct upstream_login login;
    if (!upstream_login_read(context->arena, revocation->value, &login))
        return store_finish_revocation(store, revocation, "connection.failed",
                                       "revocation: the vault key does not open the login");
    if (!login.revocation_endpoint)
        return store_finish_revocation(store, revocation, NULL, NULL);
    context->service = service_for(context, &revocation->connection, login.url);
    upstream_client_update(context, &login);
    struct token_reply reply = upstream_revoke(context, &login);
    if (reply.result == TOKEN_OK)
        return store_finish_revocation(store, revocation, "connection.revoked", "at the upstream");
    if (reply.result == TOKEN_DOWN && revocation->attempts + 1 < ATTEMPTS_MAX)
        return store_postpone_revocation(store, revocation,
                                         (int64_t)RETRY_SECONDS << revocation->attempts);
    return store_finish_revocation(store, revocation, "connection.failed",
                                   arena_format(context->arena, "revocation: %s", reply.problem));
}

bool upstream_revoke_next(struct store *store, const struct policy *policy,
                          const struct clock *clock)
{
    if (store_revocation_is_due(store) != STORE_OK)
        return false;
    struct arena arena = {0};
    struct error error; /* the calls of its users report a lost key */
    struct upstream_context context = {.arena = &arena, .policy = policy, .clock = clock};
    struct revocation revocation;
    context.vault = vault_open(store, &arena, policy->vault_key_file, &error);
    bool is_done = context.vault &&
                   store_next_revocation(context.vault, &arena, &revocation) == STORE_OK &&
                   revoke_queued(&context, &revocation) == STORE_OK;
    arena_free(&arena);
    return is_done;
}
