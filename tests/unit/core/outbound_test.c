/* The rules of outbound fetches as pure functions: nothing here opens a socket. */
#include "core/policy/outbound.h"

#include "core/base/memory.h"
#include "tests/unit/support.h"
#include "web/fetch.h"

#include <arpa/inet.h>

static bool may_connect(const char *text, const char *allowed)
{
    struct address_range range;
    struct outbound_settings outbound = {.allow_private = {&range, allowed ? 1 : 0}};
    assert_true(!allowed || address_range_parse(allowed, &range));
    struct sockaddr_in four = {.sin_family = AF_INET};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6};
    if (inet_pton(AF_INET, text, &four.sin_addr) == 1)
        return outbound_may_connect(&outbound, (const struct sockaddr *)&four);
    assert_int_equal(inet_pton(AF_INET6, text, &six.sin6_addr), 1);
    return outbound_may_connect(&outbound, (const struct sockaddr *)&six);
}

static void special_addresses_are_refused_to_their_edges(void **state)
{
    (void)state;
    static const char *const addresses[] = {
        "0.0.0.0",
        "0.255.255.255",
        "10.0.0.0",
        "10.255.255.255",
        "100.64.0.0",
        "100.127.255.255",
        "127.0.0.1",
        "127.255.255.255",
        "168.63.129.16",
        "169.254.0.0",
        "169.254.169.254",
        "172.16.0.0",
        "172.31.255.255",
        "192.0.0.192",
        "192.0.2.1",
        "192.88.99.1",
        "192.168.0.0",
        "192.168.255.255",
        "198.18.0.0",
        "198.19.255.255",
        "198.51.100.1",
        "203.0.113.1",
        "224.0.0.1",
        "240.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "::127.0.0.1",
        "::ffff:127.0.0.1",
        "::ffff:10.0.0.1",
        "::ffff:11.0.0.1",
        "::ffff:0:10.0.0.1",
        "64:ff9b::a00:1",
        "64:ff9b:1::1",
        "100::1",
        "2001::1",
        "2001:1ff::1",
        "2001:db8::1",
        "2002:7f00:1::",
        "3fff::1",
        "5f00::1",
        "fc00::1",
        "fd00:ec2::254",
        "fe80::1",
        "fec0::1",
        "ff02::1",
    };
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        if (may_connect(addresses[i], NULL))
            fail_msg("%s is allowed", addresses[i]);
    }
}

static void their_public_neighbours_are_allowed(void **state)
{
    (void)state;
    static const char *const addresses[] = {
        "1.0.0.0",         "9.255.255.255",   "11.0.0.0",        "100.63.255.255", "100.128.0.0",
        "126.255.255.255", "128.0.0.0",       "169.253.255.255", "169.255.0.0",    "172.15.255.255",
        "172.32.0.0",      "192.167.255.255", "192.169.0.0",     "198.17.255.255", "198.20.0.0",
        "223.255.255.255", "2001:200::1",     "2003::1",         "2a00::1",
    };
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        if (!may_connect(addresses[i], NULL))
            fail_msg("%s is refused", addresses[i]);
    }
}

static void allow_private_opens_its_range_and_no_more(void **state)
{
    (void)state;
    assert_true(may_connect("10.1.255.255", "10.1.0.0/16"));
    assert_false(may_connect("10.2.0.0", "10.1.0.0/16"));
    assert_true(may_connect("fd00::1", "fd00::/8"));
    assert_false(may_connect("::1", "127.0.0.0/8"));
    assert_false(outbound_may_connect(&(struct outbound_settings){0},
                                      &(struct sockaddr){.sa_family = AF_UNIX}));
}

static void freshness_follows_the_headers_within_bounds(void **state)
{
    (void)state;
    static const char noon[] = "Thu, 01 Jan 2026 12:00:00 GMT";
    static const char one[] = "Thu, 01 Jan 2026 13:00:00 GMT";
    const int64_t half_past_noon = 1767270600;
    static const struct {
        struct cache_headers headers;
        int64_t seconds;
    } cases[] = {
        {{0}, 300},
        {{.cache_control = "public"}, 300},
        {{.cache_control = "public, Max-Age=600"}, 600},
        {{.cache_control = "max-age=\"600\""}, 600},
        {{.cache_control = "max-age=600", .age = "100"}, 500},
        {{.cache_control = "max-age=600", .age = "9223372036854775807"}, 0},
        {{.cache_control = "max-age=31536000"}, 86400},
        {{.cache_control = "max-age=600, no-store"}, 0},
        {{.cache_control = "no-cache"}, 0},
        {{.cache_control = "max-age=-1"}, 0},
        {{.cache_control = "max-age"}, 0},
        {{.cache_control = "max-age=60", .expires = one, .date = noon}, 60},
        {{.expires = one, .date = noon}, 3600},
        {{.expires = one}, 1800},
        {{.expires = noon, .date = one}, 0},
        {{.expires = "0"}, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (fetch_freshness(&cases[i].headers, half_past_noon) != cases[i].seconds)
            fail_msg("case %zu", i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(special_addresses_are_refused_to_their_edges),
        cmocka_unit_test(their_public_neighbours_are_allowed),
        cmocka_unit_test(allow_private_opens_its_range_and_no_more),
        cmocka_unit_test(freshness_follows_the_headers_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
