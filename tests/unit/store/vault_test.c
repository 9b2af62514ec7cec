#include "core/base/hidden.h"
#include "core/base/memory.h"
#include "store/accounts/user_admin.h"
#include "store/vault/revocations.h"
#include "tests/unit/support.h"

#include <stdlib.h>

#define CLAIM_MS 60000

struct fixture {
    char *directory;
    struct clock clock;
    struct log log;
    struct store *store;
    struct arena arena;
    const struct vault *vault;
    struct connection connection;
};

static void log_in(struct fixture *fixture, const char *tokens)
{
    struct connection_value value = {.value = slice_of(tokens)};
    assert_int_equal(store_connection_put(fixture->vault, &fixture->connection, &value, 1, NULL),
                     STORE_OK);
}

static struct connection_value read_tokens(struct fixture *fixture)
{
    struct connection_value value = {0};
    assert_int_equal(
        store_connection_read(fixture->vault, &fixture->arena, &fixture->connection, &value),
        STORE_OK);
    return value;
}

static int set_up(void **state)
{
    struct fixture *fixture = memory_new(sizeof *fixture);
    struct error error;
    struct user user = {.name = "ann"};
    fixture->directory = support_directory();
    fixture->store = support_store(fixture->directory, &fixture->clock, &fixture->log, &error);
    assert_non_null(fixture->store);
    assert_int_equal(store_add_user(fixture->store, &fixture->arena, &user), STORE_OK);
    fixture->vault =
        vault_open(fixture->store, &fixture->arena,
                   vault_default_key_file(&fixture->arena, fixture->directory), &error);
    assert_non_null(fixture->vault);
    fixture->connection = (struct connection){user.id, "issues", "origin"};
    log_in(fixture, "first");
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    store_close(fixture->store);
    arena_free(&fixture->arena);
    support_remove_directory(fixture->directory);
    free(fixture);
    return 0;
}

static void one_claim_holds_until_its_swap_or_release(void **state)
{
    struct fixture *fixture = *state;
    const struct connection *connection = &fixture->connection;
    struct store *store = fixture->store;
    struct connection_value read = read_tokens(fixture);
    assert_int_equal(store_connection_claim(store, connection, &read, CLAIM_MS), STORE_OK);
    assert_int_equal(store_connection_claim(store, connection, &read, CLAIM_MS), STORE_CONFLICT);
    assert_int_equal(store_connection_release(store, connection, &read), STORE_OK);
    assert_int_equal(store_connection_claim(store, connection, &read, CLAIM_MS), STORE_OK);
    assert_int_equal(store_connection_swap(fixture->vault, connection, &read, SLICE("second")),
                     STORE_OK);
    assert_int_equal(store_connection_claim(store, connection, &read, CLAIM_MS), STORE_CONFLICT);

    struct connection_value again = read_tokens(fixture);
    assert_string_equal(again.value.data, "second");
    assert_true(again.serial == read.serial);
    assert_int_equal(store_connection_claim(store, connection, &again, CLAIM_MS), STORE_OK);
}

static void a_late_swap_does_not_undo_a_new_login(void **state)
{
    struct fixture *fixture = *state;
    struct connection_value read = read_tokens(fixture);
    log_in(fixture, "another account");
    assert_int_equal(
        store_connection_swap(fixture->vault, &fixture->connection, &read, SLICE("refreshed")),
        STORE_CONFLICT);
    assert_string_equal(read_tokens(fixture).value.data, "another account");
}

static void disabling_a_user_queues_their_tokens_for_revocation(void **state)
{
    struct fixture *fixture = *state;
    struct revocation queued;
    assert_int_equal(store_change_user(fixture->store, "ann", USER_DISABLE, NULL), STORE_OK);
    assert_int_equal(store_next_revocation(fixture->vault, &fixture->arena, &queued), STORE_OK);
    assert_string_equal(queued.value.data, "first");
    assert_int_equal(store_finish_revocation(fixture->store, &queued, NULL, NULL), STORE_OK);
    assert_int_equal(store_next_revocation(fixture->vault, &fixture->arena, &queued),
                     STORE_NOT_FOUND);
}

static void a_second_key_cannot_store_beside_the_first(void **state)
{
    struct fixture *fixture = *state;
    struct vault other = *fixture->vault;
    other.key_id = "another key";
    struct connection_value value = {"token", SLICE("value"), 0, 0};
    assert_int_equal(store_connection_put(&other, &fixture->connection, &value, 1, NULL),
                     STORE_CONFLICT);
}

static void secrets_are_hidden_whole_cut_or_encoded(void **state)
{
    (void)state;
    static const char *const secrets[] = {"pin4", "a b\"c d\"e f", "first line\nsecond line"};
    static const char *const cases[][2] = {
        {"nothing here, pin3", "nothing here, pin3"},
        {"pin4 and pin4", "[hidden] and [hidden]"},
        {"<a b\"c d\"e f>", "<[hidden]>"},
        {"?k=a%20b%22c%20d%22e%20f&", "?k=[hidden]&"},
        {"{\"k\":\"a b\\\"c d\\\"e f\"}", "{\"k\":\"[hidden]\"}"},
        {"> second line", "> [hidden]"},
        {"cut at first li", "cut at [hidden]"},
    };
    struct arena arena = {0};
    struct hidden hidden = hidden_new(&arena, (struct strings){secrets, COUNT_OF(secrets)});
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(hidden_apply(&hidden, &arena, slice_of(cases[i][0])).data, cases[i][1]);
    arena_free(&arena);
}

#define WITH_STORE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_STORE(one_claim_holds_until_its_swap_or_release),
        WITH_STORE(a_late_swap_does_not_undo_a_new_login),
        WITH_STORE(disabling_a_user_queues_their_tokens_for_revocation),
        WITH_STORE(a_second_key_cannot_store_beside_the_first),
        cmocka_unit_test(secrets_are_hidden_whole_cut_or_encoded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
