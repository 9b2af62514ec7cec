/*
 * Two keys share a bucket once in 16384 times, by a salt that is random. Where a test needs two
 * keys apart, it asks that one of several be let through.
 */
#include "tests/unit/support.h"

#include "authz/login/throttle.h"

#include <stdio.h>

struct fixture {
    struct clock clock;
    struct throttle *throttle;
};

static int set_up(void **state)
{
    struct fixture *fixture = test_calloc(1, sizeof *fixture);
    fixture->throttle = throttle_new(&fixture->clock);
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    throttle_free(fixture->throttle);
    test_free(fixture);
    return 0;
}

static struct attempt attempt_from(const char *prefix, int host, const char *name)
{
    char text[64];
    snprintf(text, sizeof text, "%s%d", prefix, host);
    struct attempt attempt = {.name = name};
    assert_true(address_parse(slice_of(text), &attempt.peer));
    return attempt;
}

/* How many guesses get through before the first refusal. */
static int guess_until_refused(struct throttle *throttle, struct attempt attempt)
{
    int count = 0;
    while (count < 1000 && throttle_charge(throttle, &attempt) == 0)
        count++;
    return count;
}

static bool others_may_try(struct throttle *throttle, const char *prefix, const char *name)
{
    struct attempt one = attempt_from(prefix, 1, name);
    struct attempt two = attempt_from(prefix, 2, name);
    return throttle_wait(throttle, &one) == 0 || throttle_wait(throttle, &two) == 0;
}

static void a_burst_is_followed_by_one_guess_a_minute(void **state)
{
    struct fixture *fixture = *state;
    struct attempt attempt = attempt_from("192.0.2.", 1, "alice");
    assert_int_equal(guess_until_refused(fixture->throttle, attempt), 5);
    assert_in_range(throttle_wait(fixture->throttle, &attempt), 55, 60);
    fixture->clock.offset_ms += 60000;
    assert_int_equal(guess_until_refused(fixture->throttle, attempt), 1);
}

static void one_network_cannot_shut_out_another(void **state)
{
    struct fixture *fixture = *state;
    for (int second = 0; second < 7200; second += 5) {
        guess_until_refused(fixture->throttle, attempt_from("192.0.2.", 1, "alice"));
        assert_true(others_may_try(fixture->throttle, "198.51.100.", "alice"));
        fixture->clock.offset_ms += 5000;
    }
}

static void many_networks_share_one_allowance_for_a_name(void **state)
{
    struct fixture *fixture = *state;
    int guesses = 0;
    for (int host = 1; host <= 200; host++)
        guesses += guess_until_refused(fixture->throttle, attempt_from("192.0.2.", host, "alice"));
    assert_int_equal(guesses, 30);

    struct attempt returning = attempt_from("192.0.2.", 1, "alice");
    returning.device = "laptop";
    assert_int_equal(guess_until_refused(fixture->throttle, returning), 10);
}

static void many_names_share_one_allowance_for_an_ipv6_network(void **state)
{
    struct fixture *fixture = *state;
    int guesses = 0;
    for (int host = 1; host <= 200; host++) {
        char name[16];
        snprintf(name, sizeof name, "user%d", host);
        guesses += guess_until_refused(fixture->throttle, attempt_from("2001:db8::", host, name));
    }
    assert_int_equal(guesses, 30);
}

static void success_costs_nothing_and_forgives_nothing(void **state)
{
    struct fixture *fixture = *state;
    struct attempt attempt = attempt_from("192.0.2.", 1, "alice");
    assert_int_equal(throttle_charge(fixture->throttle, &attempt), 0);
    for (int i = 0; i < 100; i++) {
        assert_int_equal(throttle_charge(fixture->throttle, &attempt), 0);
        throttle_refund(fixture->throttle, &attempt);
    }
    assert_int_equal(guess_until_refused(fixture->throttle, attempt), 4);
}

static void a_flood_of_other_keys_washes_out_no_count(void **state)
{
    struct fixture *fixture = *state;
    struct attempt attempt = attempt_from("192.0.2.", 1, "alice");
    guess_until_refused(fixture->throttle, attempt);
    for (int i = 0; i < 40000; i++) {
        char name[16];
        snprintf(name, sizeof name, "user%d", i);
        struct attempt other = {.peer.bytes = {0x20, (uint8_t)(i >> 8), (uint8_t)i}, .name = name};
        throttle_charge(fixture->throttle, &other);
    }
    assert_true(throttle_wait(fixture->throttle, &attempt) > 0);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_burst_is_followed_by_one_guess_a_minute),
        TEST(one_network_cannot_shut_out_another),
        TEST(many_networks_share_one_allowance_for_a_name),
        TEST(many_names_share_one_allowance_for_an_ipv6_network),
        TEST(success_costs_nothing_and_forgives_nothing),
        TEST(a_flood_of_other_keys_washes_out_no_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
