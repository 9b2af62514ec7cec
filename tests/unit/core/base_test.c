#include "core/base/address.h"
#include "core/base/encoding.h"
#include "core/base/map.h"
#include "core/base/memory.h"
#include "core/base/suggest.h"
#include "core/base/text.h"
#include "core/base/url.h"
#include "tests/unit/support.h"

#include <openssl/evp.h>

static void integers_are_digits_alone_and_never_wrap(void **state)
{
    (void)state;
    static const char *const refused[] = {"", "-1", "+1", " 1", "1 ", "1.0", "9223372036854775808"};
    int64_t value = 0;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(slice_to_integer(slice_of(refused[i]), &value));
    assert_true(slice_to_integer(SLICE("9223372036854775807"), &value));
    assert_int_equal(value, INT64_MAX);

    struct buffer text = {0};
    buffer_append_integer(&text, INT64_MIN);
    assert_string_equal(buffer_text(&text), "-9223372036854775808");
    buffer_free(&text);
}

static void a_buffer_stays_overflowed_past_its_limit(void **state)
{
    (void)state;
    struct buffer buffer = {.limit = 4};
    buffer_append_text(&buffer, "abc");
    buffer_append_text(&buffer, "de");
    buffer_append_text(&buffer, "f");
    assert_true(buffer.overflowed);
    assert_string_equal(buffer_text(&buffer), "abc");
    buffer_clear(&buffer);
    buffer_append_text(&buffer, "wxyz");
    assert_false(buffer.overflowed);
    buffer_free(&buffer);
}

static void base64_agrees_with_openssl_and_round_trips(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        unsigned char bytes[48];
        unsigned char expected[80];
        struct slice input = {(const char *)bytes, support_random(&seed) % sizeof bytes};
        for (size_t i = 0; i < input.length; i++)
            bytes[i] = (unsigned char)support_random(&seed);
        EVP_EncodeBlock(expected, bytes, (int)input.length);

        struct buffer text[3] = {{0}};
        struct buffer back[3] = {{0}};
        base64_encode(&text[0], input);
        base64url_encode(&text[1], input);
        percent_encode(&text[2], input);
        assert_string_equal(buffer_text(&text[0]), (const char *)expected);
        assert_true(base64_decode(&back[0], buffer_slice(&text[0])));
        assert_true(base64url_decode(&back[1], buffer_slice(&text[1])));
        assert_true(percent_decode(&back[2], buffer_slice(&text[2]), true));
        for (size_t i = 0; i < COUNT_OF(text); i++) {
            assert_true(slice_equal(buffer_slice(&back[i]), input));
            buffer_free(&text[i]);
            buffer_free(&back[i]);
        }
    }
}

static void base64url_has_one_spelling_for_each_value(void **state)
{
    (void)state;
    static const char *const refused[] = {"QR", "QQ==", "Q", "QQ\n", "Q+", "Q/"};
    struct buffer out = {0};
    assert_true(base64url_decode(&out, SLICE("QQ")));
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(base64url_decode(&out, slice_of(refused[i])));
    buffer_free(&out);
}

static void invalid_and_hidden_text_is_spelled_out(void **state)
{
    (void)state;
    static const char *const invalid[] = {"\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                                          "\xe2\x82"};
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_false(text_is_valid(slice_of(invalid[i])));
    assert_false(text_is_valid(SLICE("a\0b")));

    struct buffer visible = {0};
    text_append_visible(&visible, SLICE("\xc3\xa9\n\x1b[0m\xff"));
    utf8_append(&visible, 0x1f600);
    assert_string_equal(buffer_text(&visible), "\xc3\xa9\\u{a}\\u{1b}[0m\\xff\xf0\x9f\x98\x80");
    assert_true(text_character_is_hidden(0x202e));
    buffer_free(&visible);
}

static void urls_that_parsers_disagree_on_are_refused(void **state)
{
    (void)state;
    static const char *const refused[] = {
        "example.com",     "https:/example.com",    "https:///example.com", "https://a\\@b/",
        "https://a b/",    "https://ex%61mple.com", "https://a:65536/",     "https://\xc3\xa9.com/",
        "https://a/\r\nb", "//example.com",
    };
    struct arena arena = {0};
    struct url url;
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(url_parse(&arena, refused[i], &url));

    assert_true(url_parse(&arena, "HTTPS://Example.COM:443/a/../B?#", &url));
    assert_string_equal(url_origin(&arena, &url), "https://example.com");
    assert_string_equal(url.path, "/a/../B");
    assert_string_equal(url.query, "");
    assert_true(url.has_fragment);
    assert_true(url_parse(&arena, "http://localhost@evil.example/", &url));
    assert_true(url.has_userinfo);
    assert_string_equal(url.host, "evil.example");
    arena_free(&arena);
}

static void only_real_loopback_is_loopback(void **state)
{
    (void)state;
    assert_true(url_host_is_loopback("localhost"));
    assert_true(url_host_is_loopback("127.9.9.9"));
    assert_true(url_host_is_loopback("[::1]"));
    assert_false(url_host_is_loopback("127.0.0.1.example.com"));
    assert_false(url_host_is_loopback("localhost.example.com"));
    assert_false(url_host_is_loopback("0.0.0.0"));
}

static bool in_range(const char *range_text, const char *address_text)
{
    struct address_range range;
    struct address address;
    assert_true(address_range_parse(range_text, &range));
    assert_true(address_parse(slice_of(address_text), &address));
    return address_range_contains(&range, &address);
}

static void ranges_end_at_their_prefix(void **state)
{
    (void)state;
    struct address_range range;
    assert_true(in_range("192.0.2.0/25", "192.0.2.127"));
    assert_false(in_range("192.0.2.0/25", "192.0.2.128"));
    assert_true(in_range("192.0.2.1", "::ffff:192.0.2.1"));
    assert_false(in_range("0.0.0.0/0", "2001:db8::1"));
    assert_true(in_range("2001:db8::/32", "[2001:db8::1]"));
    assert_false(address_range_parse("192.0.2.0/33", &range));
    assert_false(address_range_parse("192.0.2.0/", &range));
}

static void a_map_replaces_and_forgets(void **state)
{
    (void)state;
    struct map map = {0};
    int values[2];
    map_put(&map, SLICE("a\0b"), &values[0]);
    map_put(&map, SLICE("a\0c"), &values[0]);
    map_put(&map, SLICE("a\0b"), &values[1]);
    assert_int_equal(map.count, 2);
    assert_ptr_equal(map_get(&map, SLICE("a\0b")), &values[1]);
    map_remove(&map, SLICE("a\0b"));
    assert_null(map_get(&map, SLICE("a\0b")));
    assert_ptr_equal(map_get(&map, SLICE("a\0c")), &values[0]);
    map_free(&map);
}

static const char *suggested(const char *typed)
{
    struct suggestion suggestion = {.typed = typed};
    suggestion_consider(&suggestion, "allow");
    suggestion_consider(&suggestion, "publicUrl");
    return suggestion.nearest;
}

static void typos_get_a_suggestion_and_other_words_do_not(void **state)
{
    (void)state;
    assert_string_equal(suggested("alow"), "allow");
    assert_string_equal(suggested("allwo"), "allow");
    assert_string_equal(suggested("PUBLIC_URL"), "publicUrl");
    assert_null(suggested("theme"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_are_digits_alone_and_never_wrap),
        cmocka_unit_test(a_buffer_stays_overflowed_past_its_limit),
        cmocka_unit_test(base64_agrees_with_openssl_and_round_trips),
        cmocka_unit_test(base64url_has_one_spelling_for_each_value),
        cmocka_unit_test(invalid_and_hidden_text_is_spelled_out),
        cmocka_unit_test(urls_that_parsers_disagree_on_are_refused),
        cmocka_unit_test(only_real_loopback_is_loopback),
        cmocka_unit_test(ranges_end_at_their_prefix),
        cmocka_unit_test(a_map_replaces_and_forgets),
        cmocka_unit_test(typos_get_a_suggestion_and_other_words_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
