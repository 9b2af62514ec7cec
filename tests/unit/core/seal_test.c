#include "core/crypto/password.h"
#include "core/crypto/seal.h"
#include "tests/unit/support.h"

#include <string.h>

static void a_seal_opens_only_unaltered_for_its_purpose_binding_and_key(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct error error;
    char *directories[] = {support_directory(), support_directory()};
    struct sealer *first = sealer_open(directories[0], &error);
    struct sealer *reopened = sealer_open(directories[0], &error);
    struct sealer *foreign = sealer_open(directories[1], &error);
    char *sealed = seal(first, &arena, "ab", SLICE("c"), SLICE("payload"));

    assert_true(slice_is(unseal(reopened, &arena, "ab", SLICE("c"), slice_of(sealed)), "payload"));
    assert_null(unseal(foreign, &arena, "ab", SLICE("c"), slice_of(sealed)).data);
    assert_null(unseal(first, &arena, "ab", SLICE("d"), slice_of(sealed)).data);
    assert_null(unseal(first, &arena, "a", SLICE("bc"), slice_of(sealed)).data);
    assert_null(unseal(first, &arena, "ab", SLICE("c"), SLICE_ABSENT).data);
    for (size_t i = 0; i < strlen(sealed); i++) {
        assert_null(unseal(first, &arena, "ab", SLICE("c"), (struct slice){sealed, i}).data);
        sealed[i] ^= 1;
        assert_null(unseal(first, &arena, "ab", SLICE("c"), slice_of(sealed)).data);
        sealed[i] ^= 1;
    }

    sealer_close(first);
    sealer_close(reopened);
    sealer_close(foreign);
    support_remove_directory(directories[0]);
    support_remove_directory(directories[1]);
    arena_free(&arena);
}

static void a_password_verifies_against_its_own_hash_alone(void **state)
{
    (void)state;
    struct arena arena = {0};
    const char *hash = password_hash(&arena, "open sesame");
    assert_true(slice_starts_with(slice_of(hash), "$argon2id$"));
    assert_true(password_verify(hash, "open sesame"));
    assert_false(password_verify(hash, "open sesame "));
    assert_false(password_verify(NULL, "open sesame"));
    assert_false(password_verify("", ""));
    assert_non_null(password_problem("1234567"));
    assert_null(password_problem("12345678"));
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_seal_opens_only_unaltered_for_its_purpose_binding_and_key),
        cmocka_unit_test(a_password_verifies_against_its_own_hash_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
