#include "upstream/challenge.h"

#include "core/base/memory.h"
#include "tests/unit/support.h"

#include <string.h>

static void only_the_bearer_challenge_is_read_however_it_is_spelled(void **state)
{
    static const char *const cases[][2] = {
        {"Bearer scope=\"a b\"", "a b"},
        {"bearer SCOPE = a,error=x", "a"},
        {"Basic realm=\"Bearer scope=x\", Bearer scope=\"a\"", "a"},
        {"Bearer realm=\"say \\\"scope=x\\\", twice\", scope=\"a\"", "a"},
        {"Negotiate YWI=, Bearer error=\"e\" scope=\"a\", DPoP scope=\"b\"", "a"},
        {"Negotiate YQ==, Bearer scope=\"a", "a"},
        {"DPoP scope=\"b\", Bearer", NULL},
        {"Bearer scope=\"\", x=\"\\", NULL},
    };
    struct arena arena = {0};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct challenge challenge = challenge_read(&arena, cases[i][0]);
        assert_true(challenge.is_bearer);
        assert_true(slice_equal(slice_of(challenge.scope), slice_of(cases[i][1])));
    }
    assert_false(challenge_read(&arena, "Basic realm=\"Bearer\"").is_bearer);
    assert_false(challenge_read(&arena, NULL).is_bearer);
    assert_string_equal(
        challenge_read(&arena, "Bearer resource_metadata=https://a.test/b?c=d").resource_metadata,
        "https://a.test/b?c=d");
    arena_free(&arena);
}

static void a_union_has_each_well_formed_scope_once(void **state)
{
    struct arena arena = {0};
    (void)state;
    assert_string_equal(scope_union(&arena, " a  ab", "b a x\"y \xc3\xa9 ab"), "a ab b");
    assert_null(scope_union(&arena, " ", NULL));
    char *huge = memset(arena_new(&arena, SCOPE_BYTES_MAX + 1), 'x', SCOPE_BYTES_MAX);
    assert_string_equal(scope_union(&arena, huge, "a"), "a");
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_bearer_challenge_is_read_however_it_is_spelled),
        cmocka_unit_test(a_union_has_each_well_formed_scope_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
