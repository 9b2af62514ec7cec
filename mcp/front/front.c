#include "mcp/front/front.h"

#include "core/policy/scope.h"

#include <assert.h>
#include <stdlib.h>

/* Each account may open this many whatever the others have open, so that nobody is shut out. */
#define ASSURED_CALLS 4

void front_open(struct front *front, const struct mcp_environment *environment,
                struct backends *backends)
{
    *front = (struct front){
        .environment = environment,
        .backends = backends,
        .leases = leases_new(environment),
        .deadlines.loop = environment->loop,
        /* No run uses a thousand numbers a millisecond, and this fits a double exactly. */
        .serial = clock_milliseconds(environment->clock) * 1000,
    };
}

void front_close(struct front *front)
{
    assert(front->calls == 0);
    leases_end_all(front->leases); /* of parked calls */
    leases_free(front->leases);
    deadlines_free(&front->deadlines);
    map_free(&front->accounts);
    for (struct link *link; (link = list_shift(&front->all_accounts));)
        free(CONTAINER_OF(link, struct account, link));
}

struct account *front_account(struct front *front, const struct principal *principal)
{
    struct slice key = slice_of(principal_account(principal));
    struct account *account = map_get(&front->accounts, key);
    if (!account) {
        account = memory_new(sizeof *account);
        account->share = budget_share(front->environment->budget, principal);
        map_put(&front->accounts, key, account);
        list_append(&front->all_accounts, &account->link);
    }
    return account;
}

void front_count_calls(struct front *front, struct account *account, int64_t change)
{
    account->calls += change;
    front->calls += change;
}

struct overload front_overload(const struct front *front, const struct account *account,
                               const struct limits *limits, int64_t calls, size_t bytes)
{
    if (account->calls + calls > limits->calls_per_user)
        return (struct overload){
            "This account has too many calls and streams open (limits.callsPerUser)", true};
    if (front->calls + calls > limits->calls && account->calls + calls > ASSURED_CALLS)
        return (struct overload){"The server has too many calls and streams open (limits.calls)",
                                 false};
    if (bytes == 0)
        return (struct overload){0};
    return (struct overload){share_problem(account->share, bytes),
                             share_room(account->share, bytes) == ROOM_NONE_FOR_USER};
}

bool front_has_open_calls(const struct front *front)
{
    return front->awaited_calls > 0 || backends_have_parked_calls(front->backends);
}

int64_t front_serial(struct front *front)
{
    return ++front->serial;
}

struct caller front_caller(struct arena *arena, const struct auth_context *auth)
{
    return (struct caller){
        .policy = auth->policy,
        .service = auth->service,
        .principal = auth->principal,
        .scope = scope_names(arena, auth->service, auth->held),
        .expires_at = auth->expires_at,
        .capabilities = SLICE("{}"),
    };
}

void outlet_request(struct outlet *outlet, struct slice id, const char *method, struct slice params)
{
    struct buffer message = {0};
    message_write_request(&message, id, method, params);
    outlet->send(outlet, &message);
    buffer_free(&message);
}

bool rpc_failed(struct rpc_error error)
{
    return error.message != NULL;
}
