#include "tests/unit/support.h"

#include "authz/login/recent_forms.h"
#include "core/crypto/cipher.h"

#include <string.h>

struct fixture {
    struct clock clock;
    struct arena arena;
    struct recent_forms *forms;
};

static int set_up(void **state)
{
    struct fixture *fixture = test_calloc(1, sizeof *fixture);
    fixture->forms = recent_forms_new(&fixture->clock);
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    recent_forms_free(fixture->forms);
    arena_free(&fixture->arena);
    test_free(fixture);
    return 0;
}

static struct digest hash_of(int form)
{
    return digest_of((struct slice){(const char *)&form, sizeof form});
}

static void keep(struct fixture *fixture, int form, int user, struct slice reply)
{
    struct digest hash = hash_of(form);
    recent_forms_keep_reply(fixture->forms, &hash, arena_format(&fixture->arena, "%d", user),
                            reply);
}

static bool is_kept(struct fixture *fixture, int form)
{
    struct digest hash = hash_of(form);
    return recent_forms_find_reply(fixture->forms, &fixture->arena, &hash).data;
}

static void a_reply_lasts_a_minute_or_until_its_user_sends_another_form(void **state)
{
    struct fixture *fixture = *state;
    keep(fixture, 1, 1, SLICE("reply"));
    keep(fixture, 2, 2, SLICE("reply"));
    keep(fixture, 3, 2, SLICE("reply"));
    assert_true(is_kept(fixture, 1) && !is_kept(fixture, 2) && is_kept(fixture, 3));
    fixture->clock.offset_ms = 62000;
    assert_false(is_kept(fixture, 1));
}

static void the_oldest_replies_give_way_past_either_bound(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i <= 1024; i++)
        keep(fixture, i, i, SLICE("reply"));
    assert_true(!is_kept(fixture, 0) && is_kept(fixture, 1));

    size_t size = (size_t)9 * 1024 * 1024;
    struct slice large = {arena_new(&fixture->arena, size), size};
    keep(fixture, 2000, 2000, large);
    keep(fixture, 2001, 2001, large);
    assert_true(!is_kept(fixture, 2000) && is_kept(fixture, 2001));
}

static void the_page_lane_does_not_wait_for_a_password(void **state)
{
    struct fixture *fixture = *state;
    struct form_claim first = {.hash = hash_of(1), .lane = LANE_PASSWORD};
    struct form_claim second = {.hash = hash_of(1), .lane = LANE_PAGE};
    assert_true(recent_forms_claim(fixture->forms, &first));
    assert_false(recent_forms_claim(fixture->forms, &second));
    assert_int_equal(second.lane, LANE_PASSWORD);
    recent_forms_release(fixture->forms, &first);
    assert_true(recent_forms_claim(fixture->forms, &second));
    recent_forms_release(fixture->forms, &second);
}

static void an_encrypted_reply_opens_only_unaltered_and_with_its_key(void **state)
{
    struct arena *arena = &((struct fixture *)*state)->arena;
    struct digest key = hash_of(1);
    struct digest other = hash_of(2);
    struct slice encrypted = cipher_encrypt(arena, &key, SLICE("a secret"));
    assert_null(memmem(encrypted.data, encrypted.length, "secret", strlen("secret")));
    assert_string_equal(cipher_decrypt(arena, &key, encrypted).data, "a secret");
    assert_null(cipher_decrypt(arena, &other, encrypted).data);
    for (size_t i = 0; i < encrypted.length; i++) {
        char *altered = arena_text(arena, encrypted);
        altered[i] ^= 1;
        assert_null(cipher_decrypt(arena, &key, (struct slice){altered, encrypted.length}).data);
        assert_null(cipher_decrypt(arena, &key, slice_first(encrypted, i)).data);
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_reply_lasts_a_minute_or_until_its_user_sends_another_form),
        TEST(the_oldest_replies_give_way_past_either_bound),
        TEST(the_page_lane_does_not_wait_for_a_password),
        TEST(an_encrypted_reply_opens_only_unaltered_and_with_its_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
