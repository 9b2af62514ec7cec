#include "core/base/encoding.h"
#include "core/json/scan.h"
#include "mcp/backend/channel/assertions.h"
#include "tests/unit/support.h"

#include <stdlib.h>

static const struct assertion_target files = {"https://a.example", "postern-backend:x", "files"};
static const char *const staff[] = {"staff"};
static const struct principal alice = {"u1", "alice", "c1", {staff, 1}, false};

struct fixture {
    char *directory;
    uv_loop_t loop;
    struct clock clock;
    struct log log;
    struct mcp_environment environment;
    struct assertions *assertions;
    struct arena arena;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = memory_new(sizeof(*fixture));
    struct mcp_environment *environment = &fixture->environment;
    struct error error;
    fixture->directory = support_directory();
    assert_int_equal(uv_loop_init(&fixture->loop), 0);
    environment->loop = &fixture->loop;
    environment->clock = &fixture->clock;
    environment->keyring = keyring_open(fixture->directory, &fixture->clock, &fixture->log, &error);
    assert_non_null(environment->keyring);
    fixture->assertions = assertions_new(environment);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    assertions_free(fixture->assertions);
    keyring_close(fixture->environment.keyring);
    uv_loop_close(&fixture->loop);
    support_remove_directory(fixture->directory);
    arena_free(&fixture->arena);
    free(fixture);
    return 0;
}

/* Sets the clock back to the start of one fixed second, so that time stands still for the test. */
static const char *get_at(struct fixture *fixture, int64_t second,
                          const struct assertion_target *target, const struct principal *principal)
{
    const char *text;
    do {
        fixture->clock.offset_ms += second * 1000 + 1 - clock_milliseconds(&fixture->clock);
        text = assertions_get(fixture->assertions, target, principal);
    } while (clock_seconds(&fixture->clock) != second);
    assert_non_null(text);
    return arena_string(&fixture->arena, text);
}

static const char *get(struct fixture *fixture, const struct assertion_target *target,
                       const struct principal *principal)
{
    return get_at(fixture, 2000000000, target, principal);
}

static const char *claim(struct fixture *fixture, const char *assertion, const char *name)
{
    struct slice rest = slice_of(assertion);
    struct slice part = SLICE_ABSENT;
    struct buffer claims = {0};
    assert_true(slice_next(&rest, '.', &part) && slice_next(&rest, '.', &part));
    assert_true(base64url_decode(&claims, part));
    const char *value = arena_text(&fixture->arena, span_get(buffer_slice(&claims), name));
    buffer_free(&claims);
    assert_non_null(value);
    return value;
}

static void an_assertion_is_shared_only_where_every_claim_is_the_same(void **state)
{
    struct fixture *fixture = *state;
    const struct principal others[] = {
        {"u2", "alice", "c1", {staff, 1}, false}, {"u1", "bob", "c1", {staff, 1}, false},
        {"u1", "alice", "c2", {staff, 1}, false}, {"u1", "alice", NULL, {staff, 1}, false},
        {"u1", "alice", "c1", {NULL, 0}, false},  {NULL, NULL, "c1", {NULL, 0}, false},
    };
    const struct assertion_target elsewhere[] = {
        {"https://b.example", files.audience, files.service},
        {files.issuer, "postern-backend:y", files.service},
        {files.issuer, files.audience, "mail"},
    };
    const char *first = get(fixture, &files, &alice);
    const char *made[COUNT_OF(others) + COUNT_OF(elsewhere) + 2] = {first};
    size_t count = 1;
    made[count++] = get(fixture, &files, NULL);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        made[count++] = get(fixture, &files, &others[i]);
    for (size_t i = 0; i < COUNT_OF(elsewhere); i++)
        made[count++] = get(fixture, &elsewhere[i], &alice);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(claim(fixture, made[i], "jti"), claim(fixture, made[j], "jti"));
    }
    assert_string_equal(get(fixture, &files, &alice), first);
}

static void an_assertion_always_has_its_whole_life_ahead(void **state)
{
    struct fixture *fixture = *state;
    assert_string_equal(claim(fixture, get_at(fixture, 1000, &files, &alice), "exp"), "1060");
    assert_string_equal(claim(fixture, get_at(fixture, 1001, &files, &alice), "exp"), "1061");
    assert_string_equal(claim(fixture, get_at(fixture, 900, &files, &alice), "exp"), "960");
}

static void a_new_key_signs_from_the_next_turn_of_the_loop(void **state)
{
    struct fixture *fixture = *state;
    struct error error;
    const char *before = get(fixture, &files, &alice);
    assert_true(keyring_rotate(fixture->environment.keyring, &error));
    for (uint64_t turn = uv_now(&fixture->loop); uv_now(&fixture->loop) == turn;)
        uv_update_time(&fixture->loop);
    struct slice old_rest = slice_of(before);
    struct slice new_rest = slice_of(get(fixture, &files, &alice));
    struct slice old_header = SLICE_ABSENT;
    struct slice new_header = SLICE_ABSENT;
    assert_true(slice_next(&old_rest, '.', &old_header) && slice_next(&new_rest, '.', &new_header));
    assert_false(slice_equal(old_header, new_header));
}

static void what_is_kept_has_a_limit(void **state)
{
    struct fixture *fixture = *state;
    const char *first = get(fixture, &files, &alice);
    for (int i = 0; i < 16; i++) {
        const char *id = arena_format(&fixture->arena, "%010000d", i);
        get(fixture, &files, &(struct principal){.client_id = id});
    }
    assert_string_not_equal(get(fixture, &files, &alice), first);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_assertion_is_shared_only_where_every_claim_is_the_same),
        TEST(an_assertion_always_has_its_whole_life_ahead),
        TEST(a_new_key_signs_from_the_next_turn_of_the_loop),
        TEST(what_is_kept_has_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
