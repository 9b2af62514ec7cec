/*
 * Random histories, played over HTTP against the whole server and against the model, which must
 * agree on every answer. MODEL_SEEDS says how many to play, and MODEL_FIRST_SEED which.
 */
#include "tests/unit/model/steps.h"

#include <stdlib.h>

#define SEEDS 4
#define STEPS 500

_Static_assert(STEPS + 1 <= MODEL_WORKLOAD, "a step adds at most one of anything");

static const struct {
    size_t weight; /* of 129 */
    void (*take)(struct world *world);
} steps[] = {
    {2, step_register},       {19, step_authorize},     {33, step_redeem}, {23, step_refresh},
    {5, step_revoke},         {6, step_call},           {4, step_sign_in}, {4, step_disable_user},
    {4, step_disable_client}, {8, step_wait},           {1, step_restart}, {7, step_device},
    {9, step_present},        {4, step_withdraw_token},
};

static void take_step(struct world *world)
{
    size_t index = 0;
    for (size_t lot = pick(world, 129); lot >= steps[index].weight; index++)
        lot -= steps[index].weight;
    steps[index].take(world);
}

static void play(struct world *world, long seed)
{
    char *directory = support_directory();
    local_server_open_on(&world->local, directory, support_database(&world->arena),
                         TEXT("{\"mcpServers\": {\"one\": {\"builtin\": \"notes\"}, \"two\": "
                              "{\"builtin\": \"notes\"}}," ISSUER_SETTINGS
                              ", \"deviceGrant\": \"any\","
                              " \"cimd\": {\"enabled\": false}, \"tokens\": {\"accessSeconds\": %d,"
                              " \"refreshIdleSeconds\": %d, \"refreshGraceSeconds\": %d}}",
                              MODEL_ACCESS_LIFE, MODEL_REFRESH_LIFE, MODEL_GRACE));
    world->random = (uint64_t)seed;
    world->started_at_ms = clock_milliseconds(&world->local.clock);
    world->step = world->last_exchange = "the start";
    for (size_t i = 0; i < MODEL_USERS; i++) {
        world->users[i].name = user_names[i];
        EXPECT(store_add_user(local_server_store(&world->local), &world->arena, &world->users[i]) ==
               STORE_OK);
        sign_in(world, i);
    }
    for (size_t key = 1; key <= MODEL_KEYS; key++)
        world->keys[key] = proof_key_new(&world->arena);
    world->issuer = local_issuer_new(&world->local, &world->arena, services[0]);
    world->client_ids[MODEL_APP] = ISSUER_APP;
    world->secrets[MODEL_APP] = ISSUER_APP_SECRET;
    world->client_ids[MODEL_WORKLOAD] = ISSUER_WORKLOAD;
    administer(world, "INSERT INTO identity_record (issuer, subject, user_id)"
                      " SELECT '" ISSUER_URL "', name, id FROM user_record");
    step_register(world);
    for (int step = 0; step < STEPS; step++) {
        world->step = TEXT("MODEL_FIRST_SEED=%ld, step %d, at %ld s", seed, step, world->model.now);
        take_step(world);
    }
    for (size_t token = 0; token < world->model.access_count; token++)
        try_at_its_service(world, token);
    local_server_close(&world->local);
    support_remove_directory(directory);
}

static long setting(const char *name, long standard)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : standard;
}

static void the_server_answers_as_the_model_does(void **state)
{
    (void)state;
    size_t verdicts[VERDICT_COUNT] = {0};
    long first = setting("MODEL_FIRST_SEED", 1);
    long count = setting("MODEL_SEEDS", SEEDS);
    for (long seed = first; seed < first + count; seed++) {
        struct world *world = memory_new(sizeof *world);
        world->verdicts = verdicts;
        play(world, seed);
        assert_true(world->withdrawals > 0);
        arena_free(&world->arena);
        free(world);
    }
    /* The histories must exercise every rule, or agreement with the model would prove nothing. */
    for (size_t verdict = 0; verdict < VERDICT_COUNT && count >= SEEDS; verdict++)
        assert_true(verdicts[verdict] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_server_answers_as_the_model_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
