#include "upstream/access.h"

#include "store/audit/audit.h"
#include "upstream/client.h"
#include "upstream/token.h"

/* Longer than a refresh and its write can take. After a crash, calls wait this long. */
#define CLAIM_MS (TOKEN_TIMEOUT_MS + 20000)
#define SAVE_ATTEMPTS 3
#define NO_DATABASE "postern's database does not answer"

struct refresh {
    struct upstream_context *context;
    const struct access_request *request;
    struct store *store;
    struct connection connection;
    struct connection_value row;
    struct upstream_login login;
};

static struct upstream_access failed(const char *problem)
{
    return (struct upstream_access){.result = ACCESS_FAILED, .problem = problem};
}

static struct upstream_access needs_login(const char *problem)
{
    return (struct upstream_access){.result = ACCESS_NEEDS_LOGIN, .problem = problem};
}

static struct upstream_access ended(void)
{
    return (struct upstream_access){.result = ACCESS_ENDED,
                                    .problem = "your login there has ended"};
}

static struct upstream_access ready(const struct upstream_login *login)
{
    struct upstream_access access = {.result = ACCESS_READY, .token = login->access_token};
    access.scope = login->granted;
    access.refresh_at_ms = login->refresh_token ? login->refresh_at_ms : 0;
    return access;
}

static struct upstream_access end_login(struct refresh *refresh, const char *why)
{
    struct connection_filter filter = {.serial = refresh->row.serial};
    const char *cause = arena_format(refresh->context->arena, "as %s", why);
    enum store_result result = store_remove_connections(refresh->store, &filter, cause);
    if (result == STORE_NOT_FOUND) /* the user may have logged in anew */
        return (struct upstream_access){.result = ACCESS_CLAIMED};
    return result == STORE_OK ? ended() : failed(NO_DATABASE);
}

static struct upstream_access save(struct refresh *refresh)
{
    struct upstream_context *context = refresh->context;
    struct slice value = upstream_login_write(context->arena, &refresh->login);
    enum store_result result = STORE_BUSY;
    for (int i = 0; i < SAVE_ATTEMPTS && store_is_unavailable(result); i++)
        result = store_connection_swap(context->vault, &refresh->connection, &refresh->row, value);
    if (result != STORE_CONFLICT)
        return result == STORE_OK ? ready(&refresh->login) : failed(NO_DATABASE);
    /* If the user disconnected meanwhile, only the older tokens are queued for revocation. */
    struct connection_value now = {0};
    if (refresh->login.revocation_endpoint &&
        store_connection_read(context->vault, context->arena, &refresh->connection, &now) ==
            STORE_NOT_FOUND)
        upstream_revoke(context, &refresh->login);
    return (struct upstream_access){.result = ACCESS_CLAIMED};
}

static struct upstream_access keep_login(struct refresh *refresh, struct token_reply reply,
                                         bool is_refused)
{
    struct upstream_context *context = refresh->context;
    store_connection_release(refresh->store, &refresh->connection, &refresh->row);
    struct audit_event event = {.event = "connection.failed", .user = refresh->request->user_name};
    event.service = context->service->name;
    event.detail = arena_format(context->arena, "refresh: %s", reply.problem);
    store_audit_later(refresh->store, &event);
    if (!is_refused && clock_milliseconds(context->clock) < refresh->login.expires_at_ms) {
        refresh->login.refresh_at_ms = refresh->login.expires_at_ms;
        return ready(&refresh->login);
    }
    const char *problem =
        arena_format(context->arena, "your login there cannot be refreshed (%s)", reply.problem);
    return reply.result == TOKEN_DOWN ? failed(problem) : needs_login(problem);
}

/* A client that postern did not register may be refused for a mistake that the operator mends. */
static struct upstream_access refresh_claimed(struct refresh *refresh, bool is_refused)
{
    struct upstream_login *login = &refresh->login;
    upstream_client_update(refresh->context, login);
    struct token_reply reply = upstream_refresh(refresh->context, login);
    if (reply.result == TOKEN_OK)
        return save(refresh);
    bool is_forgotten = reply.result == TOKEN_INVALID_CLIENT && login->client.is_registered;
    if (is_forgotten)
        upstream_client_forget(refresh->context, &login->client);
    if (is_forgotten || reply.result == TOKEN_INVALID_GRANT)
        return end_login(refresh, reply.problem);
    return keep_login(refresh, reply, is_refused);
}

struct upstream_access upstream_access(struct upstream_context *context,
                                       const struct access_request *request)
{
    struct refresh refresh = {.context = context, .request = request};
    const struct upstream_login *login = &refresh.login;
    refresh.store = context->vault->store;
    refresh.connection = connection_of(request->user_id, context->service);
    enum store_result result =
        upstream_login_find(context, request->user_id, &refresh.login, &refresh.row);
    if (store_is_unavailable(result))
        return failed(NO_DATABASE);
    if (result != STORE_OK)
        return result == STORE_NOT_FOUND ? ended() : needs_login("your stored login is damaged");
    struct upstream_access access = ready(login);
    bool is_refused = secret_equal(request->refused, login->access_token);
    bool is_due =
        access.refresh_at_ms && access.refresh_at_ms <= clock_milliseconds(context->clock);
    if (!is_refused && !is_due)
        return access;
    if (!request->may_fetch)
        return (struct upstream_access){.result = ACCESS_NEEDS_FETCH};
    if (!login->refresh_token)
        return end_login(&refresh, "the upstream refused its token, which cannot be refreshed");
    result = store_connection_claim(refresh.store, &refresh.connection, &refresh.row, CLAIM_MS);
    if (result == STORE_CONFLICT)
        return (struct upstream_access){.result = ACCESS_CLAIMED};
    return result == STORE_OK ? refresh_claimed(&refresh, is_refused) : failed(NO_DATABASE);
}
