#include "app/doctor/reachability.h"
#include "core/base/memory.h"
#include "core/base/text.h"
#include "tests/unit/support.h"

static void addresses_and_ports_are_judged_as_a_hosted_client_meets_them(void **state)
{
    (void)state;
    static const struct {
        const char *addresses;
        int port;
        enum reachability reachability;
    } cases[] = {
        {"93.184.216.34", 443, REACHABLE_EVERYWHERE},
        {"2606:2800::1 93.184.216.34", 443, REACHABLE_EVERYWHERE},
        {"10.0.0.5 93.184.216.34", 443, REACHABLE_EVERYWHERE},
        {"93.184.216.34", 8443, REACHABLE_ON_UNUSUAL_PORT},
        {"2606:2800::1", 443, REACHABLE_BY_IPV6_ONLY},
        {"2606:2800::1 192.168.1.2", 443, REACHABLE_BY_IPV6_ONLY},
        {"127.0.0.1 ::1", 443, REACHABLE_FROM_THIS_MACHINE},
        {"127.0.1.1", 8750, REACHABLE_FROM_THIS_MACHINE},
        {"127.0.0.1 10.0.0.5", 443, REACHABLE_FROM_PRIVATE_NETWORK},
        {"172.16.0.1", 8443, REACHABLE_FROM_PRIVATE_NETWORK},
        {"100.100.1.1", 443, REACHABLE_FROM_PRIVATE_NETWORK},
        {"169.254.1.1", 443, REACHABLE_FROM_PRIVATE_NETWORK},
        {"fd00::1 fe80::1", 443, REACHABLE_FROM_PRIVATE_NETWORK},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct strings texts = strings_split(&arena, cases[i].addresses);
        struct address *addresses = arena_array(&arena, texts.count, sizeof *addresses);
        for (size_t k = 0; k < texts.count; k++)
            assert_true(address_parse(slice_of(texts.items[k]), &addresses[k]));
        if (reachability_classify(addresses, texts.count, cases[i].port) != cases[i].reachability)
            fail_msg("%s, port %d", cases[i].addresses, cases[i].port);
    }
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_and_ports_are_judged_as_a_hosted_client_meets_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
