#include "tests/unit/model/steps.h"

#include "core/crypto/digest.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

void administer(struct world *world, const char *statement)
{
    world->last_exchange = statement;
    if (world->local.options.database) {
        support_run_in_database(world->local.options.database, statement);
        return;
    }
    char *path = TEXT("%s/postern.db", world->local.options.data_directory);
    char *arguments[] = {TEXT("sqlite3"),       TEXT("-cmd"), TEXT(".timeout 60000"), path,
                         TEXT("%s", statement), NULL};
    pid_t shell = 0;
    int status = -1;
    EXPECT(posix_spawnp(&shell, arguments[0], NULL, NULL, arguments, environ) == 0);
    EXPECT(waitpid(shell, &status, 0) == shell && status == 0);
}

void sign_in(struct world *world, size_t index)
{
    struct model_user *user = &world->model.users[index];
    set_clock(world);
    const char *cookie = local_server_sign_in(&world->local, &world->arena, &world->users[index]);
    EXPECT(!cookie == user->disabled);
    user->signed_in = cookie != NULL;
    if (cookie)
        world->sessions[index] = cookie;
}

void step_sign_in(struct world *world)
{
    sign_in(world, pick(world, MODEL_USERS));
}

void step_disable_user(struct world *world)
{
    size_t user = pick(world, MODEL_USERS);
    bool disabled = one_in(world, 4);
    try_latest(world);
    administer(world, TEXT("UPDATE users SET disabled = %d WHERE name = '%s'", disabled,
                           user_names[user]));
    model_disable_user(&world->model, user, disabled);
    try_latest(world);
}

void step_disable_client(struct world *world)
{
    bool asserts = one_in(world, 4);
    size_t client =
        asserts ? MODEL_WORKLOAD + pick(world, 2) : pick_recent(world, world->model.client_count);
    const char *id = world->client_ids[client];
    bool disabled = one_in(world, 4);
    try_latest(world);
    if (!asserts && one_in(world, 12)) {
        administer(world, TEXT("DELETE FROM clients WHERE client_id = '%s'", id));
        model_remove_client(&world->model, client);
    } else {
        administer(world,
                   TEXT("UPDATE clients SET disabled = %d WHERE client_id = '%s'", disabled, id));
        model_disable_client(&world->model, client, disabled);
    }
    try_latest(world);
}

/* The condition that picks this token in the view `tokens`, which shows no hashes. */
static const char *token_condition(struct world *world, size_t token)
{
    struct digest hash = digest_of(slice_of(world->access[token]));
    const char *digits = "";
    for (size_t i = 0; i < sizeof hash.bytes; i++)
        digits = TEXT("%s%02x", digits, hash.bytes[i]);
    return TEXT("id IN (SELECT id FROM token_record WHERE hash = %s%s')",
                world->local.options.database ? "'\\x" : "x'", digits);
}

void step_withdraw_token(struct world *world)
{
    struct model *model = &world->model;
    if (!model->access_count)
        return;
    size_t token = pick_recent(world, model->access_count);
    if (!model_access_is_live(model, token))
        return;
    try_at_its_service(world, token);
    /* The server has one grant for all the assertions of a client, and the model one for each. */
    bool asserts = model->grants[model->access[token].grant].client >= MODEL_WORKLOAD;
    if (asserts || one_in(world, 2)) {
        administer(world, TEXT("UPDATE tokens SET expires_at = '2000-01-01 00:00:00' WHERE %s",
                               token_condition(world, token)));
        model->access[token].expires_at = model->now;
    } else {
        administer(world, TEXT("DELETE FROM tokens WHERE %s", token_condition(world, token)));
        model_end_live_grant(model, model->access[token].grant);
    }
    world->withdrawals++;
    try_at_its_service(world, token);
    try_latest(world);
}

void step_wait(struct world *world)
{
    try_latest(world);
    world->model.now += MODEL_STEP * (long)(1 + pick(world, one_in(world, 8) ? 32 : 3));
    try_latest(world);
}

void step_restart(struct world *world)
{
    set_clock(world);
    local_server_restart(&world->local);
    try_spent_proof(world);
}
