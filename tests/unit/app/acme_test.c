#include "app/acme/state.h"
#include "app/config/acme.h"
#include "core/base/memory.h"
#include "tests/unit/support.h"

#define START INT64_C(1800000000)
#define HOUR INT64_C(3600)
#define DAY (24 * HOUR)

static const struct acme_settings settings = {.name = "mcp.example.com",
                                              .directory = "https://ca.invalid/"};
static const struct outbound_settings direct = {0};

static void restart(struct acme_state *state)
{
    struct arena arena = {0};
    assert_true(acme_state_from_json(acme_state_to_json(&arena, state), state));
    acme_state_configure(state, &settings, &direct, false);
    arena_free(&arena);
}

/* Each order ends in a crash. */
static int count_orders(int64_t seconds, bool reloads)
{
    struct acme_state state = {0};
    int orders = 0;
    for (int64_t now = START; now < START + seconds; now += 10) {
        restart(&state);
        if (reloads)
            acme_state_configure(&state, &settings, &direct, true);
        if (acme_state_due_at(&state, now) > now)
            continue;
        acme_state_begin(&state, now);
        acme_state_count_order(&state, now);
        orders++;
    }
    return orders;
}

static void a_crash_loop_stays_within_the_rate_limit(void **unused)
{
    (void)unused;
    assert_int_equal(count_orders(HOUR, false), 4);
    assert_int_equal(count_orders(DAY, false), 9);
    assert_int_equal(count_orders(HOUR, true), 4 + 3);
}

static void renewal_follows_the_lifetime_that_was_received(void **unused)
{
    (void)unused;
    static const struct {
        int64_t not_before, not_after, renew_at; /* from the time at which it came */
    } cases[] = {
        {-HOUR, 90 * DAY, 60 * DAY}, {0, 45 * DAY, 30 * DAY},
        {0, 6 * DAY, 3 * DAY},       {-HOUR, 60, 30},
        {-89 * DAY, DAY, DAY / 2},   {0, 1, 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct acme_state state = {0};
        const struct x509_chain chain = {.not_before = START + cases[i].not_before,
                                         .not_after = START + cases[i].not_after};
        acme_state_set_certificate(&state, &chain, START, true);
        assert_int_equal(acme_state_due_at(&state, START) - START, cases[i].renew_at);
        acme_state_set_certificate(&state, &chain, START, false);
        assert_true(acme_state_due_at(&state, START) <= START);
    }
}

static void a_short_lived_certificate_gets_several_attempts(void **unused)
{
    (void)unused;
    struct acme_state state = {0};
    const struct x509_chain chain = {.not_before = START, .not_after = START + HOUR};
    acme_state_set_certificate(&state, &chain, START, true);
    for (int i = 0; i < 6; i++) {
        int64_t now = acme_state_due_at(&state, chain.not_after);
        assert_true(now < chain.not_after);
        acme_state_begin(&state, now);
        acme_state_count_order(&state, now);
    }
}

static void retry_after_outlasts_a_reload_and_does_not_grow_with_the_clock(void **unused)
{
    (void)unused;
    struct acme_state state = {0};
    acme_state_configure(&state, &settings, &direct, false);
    acme_state_begin(&state, START);
    acme_state_fail(&state, &(struct acme_failure){"reason", "cure", DAY}, START);
    restart(&state);
    acme_state_configure(&state, &settings, &direct, true);
    assert_int_equal(acme_state_due_at(&state, START), START + DAY + 1);
    assert_int_equal(acme_state_due_at(&state, START - 365 * DAY), START - 364 * DAY + 1);
    struct acme_settings other = settings;
    other.directory = "https://other.invalid/";
    acme_state_configure(&state, &other, &direct, false);
    assert_int_equal(acme_state_due_at(&state, START), 0);
}

static void names_that_no_authority_certifies_are_refused(void **unused)
{
    (void)unused;
    static const char *const never[] = {"192.0.2.1",     "[2001:db8::1]",  "a.example.com.",
                                        "*.example.com", "-a.example.com", "a..example.com"};
    static const char *const privately[] = {"localhost", "mcp", "a.localhost", "nas.local"};
    for (size_t i = 0; i < COUNT_OF(never); i++)
        assert_non_null(acme_name_problem(never[i], false));
    for (size_t i = 0; i < COUNT_OF(privately); i++) {
        assert_non_null(acme_name_problem(privately[i], true));
        assert_null(acme_name_problem(privately[i], false));
    }
    assert_null(acme_name_problem("1.xn--bcher-kva.example.com", true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crash_loop_stays_within_the_rate_limit),
        cmocka_unit_test(renewal_follows_the_lifetime_that_was_received),
        cmocka_unit_test(a_short_lived_certificate_gets_several_attempts),
        cmocka_unit_test(retry_after_outlasts_a_reload_and_does_not_grow_with_the_clock),
        cmocka_unit_test(names_that_no_authority_certifies_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
