#include "authz/authorize/pkce.h"

#include "core/base/encoding.h"
#include "core/crypto/digest.h"
#include "tests/unit/support.h"

#include <string.h>

/* RFC 7636, appendix B. */
#define VERIFIER "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
#define CHALLENGE "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"

static void only_an_s256_challenge_is_taken(void **state)
{
    (void)state;
    assert_null(pkce_check_challenge(CHALLENGE, "S256").code);
    assert_non_null(pkce_check_challenge(NULL, "S256").code);
    assert_non_null(pkce_check_challenge(CHALLENGE, NULL).code);
    assert_non_null(pkce_check_challenge(CHALLENGE, "plain").code);
    assert_non_null(pkce_check_challenge(CHALLENGE "A", "S256").code);
    assert_non_null(pkce_check_challenge("short", "S256").code);
}

static void the_challenge_is_not_its_own_verifier(void **state)
{
    (void)state;
    assert_true(pkce_verify(CHALLENGE, VERIFIER));
    assert_false(pkce_verify(CHALLENGE, CHALLENGE));
    assert_false(pkce_verify(CHALLENGE, NULL));
}

static bool verifies(char character, size_t length)
{
    struct arena arena = {0};
    const char *verifier = memset(arena_new(&arena, length + 1), character, length);
    struct digest hash = digest_of(slice_of(verifier));
    bool verified = pkce_verify(base64url_text(&arena, digest_slice(&hash)), verifier);
    arena_free(&arena);
    return verified;
}

static void a_verifier_is_43_to_128_unreserved_characters(void **state)
{
    (void)state;
    assert_false(verifies('a', 42));
    assert_true(verifies('~', 43));
    assert_true(verifies('.', 128));
    assert_false(verifies('a', 129));
    assert_false(verifies(' ', 43));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_s256_challenge_is_taken),
        cmocka_unit_test(the_challenge_is_not_its_own_verifier),
        cmocka_unit_test(a_verifier_is_43_to_128_unreserved_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
