#include "core/base/memory.h"
#include "core/crypto/totp.h"
#include "core/crypto/webauthn.h"
#include "tests/unit/support.h"

#define SECRET SLICE("12345678901234567890")

/* RFC 6238 Appendix B, cut to six digits. */
static void a_code_matches_in_its_own_time_step_and_those_next_to_it(void **state)
{
    (void)state;
    static const struct {
        int64_t time;
        const char *code;
    } vectors[] = {
        {1111111109, "081804"},
        {1234567890, "005924"},
        {2000000000, "279037"},
        {20000000000, "353130"},
    };
    for (size_t i = 0; i < COUNT_OF(vectors); i++) {
        int64_t time = vectors[i].time;
        for (int64_t drift = -60; drift <= 60; drift += 30)
            assert_int_equal(totp_match(SECRET, vectors[i].code, time + drift),
                             drift == -60 || drift == 60 ? 0 : time / 30);
    }
    assert_int_equal(totp_match(SECRET, "5924", 1234567890), 0);
}

static void a_secret_is_written_in_base32(void **state)
{
    (void)state;
    struct arena arena = {0};
    assert_string_equal(totp_secret_text(&arena, SLICE("foobar")), "MZXW6YTBOI");
    arena_free(&arena);
}

static void a_relying_party_needs_a_host_name(void **state)
{
    (void)state;
    assert_string_equal(webauthn_rp_id("mcp.example.com"), "mcp.example.com");
    assert_string_equal(webauthn_rp_id("[::1]"), "localhost");
    assert_null(webauthn_rp_id("192.0.2.1"));
    assert_null(webauthn_rp_id("[2001:db8::1]"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_code_matches_in_its_own_time_step_and_those_next_to_it),
        cmocka_unit_test(a_secret_is_written_in_base32),
        cmocka_unit_test(a_relying_party_needs_a_host_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
