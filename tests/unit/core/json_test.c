#include "core/base/memory.h"
#include "core/json/write.h"
#include "tests/unit/support.h"

#include <stdlib.h>
#include <string.h>

/* From a block of the exact size, so that the sanitizer sees any read past the end. */
static struct slice exact_copy(struct arena *arena, struct slice bytes)
{
    char *copy = memory_new(bytes.length ? bytes.length : 1);
    arena_defer(arena, free, copy);
    return (struct slice){memcpy(copy, bytes.data, bytes.length), bytes.length};
}

static bool accepts(struct slice bytes)
{
    struct arena arena = {0};
    bool accepted = json_scan(exact_copy(&arena, bytes), NULL).data != NULL;
    arena_free(&arena);
    return accepted;
}

static void accepts_what_a_tree_parser_would_change_or_refuse(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "0.1",
        "1e2",
        "-0",
        "1E+400",
        "18446744073709551616",
        "\"\\u0000\"",
        "\"\\ud800\"",
        "\"\\udc00\\ud800\"",
        "{\"a\":1,\"a\":2}",
        "[[],{}]",
        "\"\x7F\xF4\x8F\xBF\xBF\"",
    };
    for (size_t index = 0; index < COUNT_OF(texts); index++)
        assert_true(slice_is(json_scan(slice_of(texts[index]), NULL), texts[index]));
    assert_true(slice_is(json_scan(SLICE(" \r\n\t[ 1 ]\n"), NULL), "[ 1 ]"));
}

static void refuses_bad_text_and_says_where(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        size_t offset;
    } cases[] = {
        {"", 0},
        {"01", 1},
        {"1.", 2},
        {".5", 0},
        {"+1", 0},
        {"1e+", 3},
        {"NaN", 0},
        {"tru", 3},
        {"[1,]", 3},
        {"[1}", 2},
        {"{\"a\":1,}", 7},
        {"{\"a\" 1}", 5},
        {"{a:1}", 1},
        {"{}{}", 2},
        {"\"a\nb\"", 2},
        {"\"\\x\"", 2},
        {"\"\\u12g4\"", 5},
        {"\"\\", 2},
        {"\"\xC0\xA2\"", 1},
        {"\"\xED\xA0\x80\"", 1},
        {"\"\xF4\x90\x80\x80\"", 1},
        {"\"\xE2\x84\"", 1},
        {"\xEF\xBB\xBF{}", 0},
        {"[1]\f", 3},
        {"/**/1", 0},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct scan_error error = {0};
        assert_null(json_scan(slice_of(cases[index].text), &error).data);
        assert_non_null(error.reason);
        assert_int_equal(error.offset, cases[index].offset);
    }
    assert_false(accepts(SLICE("{}\0")));
    assert_null(json_scan(SLICE_ABSENT, NULL).data);
}

static void bounds_the_depth(void **state)
{
    (void)state;
    char text[2 * (SCAN_DEPTH_MAX + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    assert_true(accepts((struct slice){text + 1, sizeof text - 2}));
    assert_false(accepts((struct slice){text, sizeof text}));
}

static void judges_every_byte_at_every_place_in_a_word(void **state)
{
    (void)state;
    for (int byte = 0; byte < 256; byte++) {
        for (size_t place = 1; place < 20; place++) {
            char text[] = "\"#!#!#!#!#!#!#!#!#!#!\"";
            text[place] = (char)byte;
            bool plain = byte >= 0x20 && byte < 0x80 && byte != '"' && byte != '\\';
            assert_int_equal(accepts((struct slice){text, sizeof text - 1}), plain);
        }
    }
}

static void finds_members_by_their_decoded_keys(void **state)
{
    (void)state;
    struct slice object = SLICE("{ \"a\\\\\" : \"}\\\"\" , \"b\":{\"name\":[\"]\"]},\"name\":1,"
                                "\"n\\u0061me\" : 2 , \"name\\u0000\":3,\"\\ud83c\\udf4e\":4 }");
    assert_true(slice_is(span_get(object, "a\\"), "\"}\\\"\""));
    assert_true(slice_is(span_get(object, "b"), "{\"name\":[\"]\"]}"));
    assert_true(slice_is(span_get(object, "name"), "2"));
    assert_true(slice_is(span_get(object, "\xF0\x9F\x8D\x8E"), "4"));
    assert_null(span_get(object, "nam").data);
    assert_null(span_get(object, "names").data);
}

static void never_takes_one_container_for_the_other(void **state)
{
    (void)state;
    assert_null(span_get(SLICE("[\"name\",\"x\"]"), "name").data);
    assert_null(span_get(SLICE("\"name\""), "name").data);
    assert_null(span_get(SLICE_ABSENT, "name").data);
    struct slice rest = span_inside(SLICE("{\"name\" :\"x\"}"));
    struct slice element;
    assert_false(span_next_element(&rest, &element));
    assert_false(span_next_element(&rest, &element));
}

static void keeps_nul_and_lone_surrogates_out_of_text(void **state)
{
    (void)state;
    struct arena arena = {0};
    assert_null(span_text(&arena, SLICE("\"a\\u0000b\"")));
    assert_null(span_text(&arena, SLICE("\"\\ud800\\u0041\"")));
    assert_null(span_text(&arena, SLICE("12")));
    assert_false(span_is(SLICE("\"a\\u0000\""), "a"));
    assert_false(span_is(SLICE("\"\\ud800\""), "\xED\xA0\x80"));
    assert_true(slice_equal(span_bytes(&arena, SLICE("\"a\\u0000\\ud800\\u0041\\udc00\"")),
                            SLICE("a\0\xEF\xBF\xBD\x41\xEF\xBF\xBD")));
    arena_free(&arena);
}

static void reads_only_integers_that_fit(void **state)
{
    (void)state;
    int64_t value;
    assert_true(span_integer(SLICE("-9223372036854775808"), &value) && value == INT64_MIN);
    assert_true(span_integer(SLICE("9223372036854775807"), &value) && value == INT64_MAX);
    assert_true(span_integer(SLICE("-32002"), &value) && value == -32002);
    static const char *const others[] = {"9223372036854775808", "-9223372036854775809", "1.0",
                                         "1e2", "\"1\""};
    for (size_t index = 0; index < COUNT_OF(others); index++)
        assert_false(span_integer(slice_of(others[index]), &value));
}

static void writes_commas_escapes_and_spans(void **state)
{
    (void)state;
    struct buffer out = {0};
    buffer_append_text(&out, "{}\n");
    write_object(&out, NULL);
    write_text(&out, "skipped", NULL);
    write_span(&out, "skipped", SLICE_ABSENT);
    write_bytes(&out, "k\"", SLICE("\0\x1F\n\\\xC3\xA9\xFF["));
    write_array(&out, "list");
    write_integer(&out, NULL, INT64_MIN);
    write_boolean(&out, NULL, false);
    write_array_end(&out);
    write_members(&out, SLICE("{\"\\u0061\":0, \"b\" : 1e2}"), (const char *const[]){"a", NULL});
    write_object_end(&out);
    assert_string_equal(buffer_text(&out),
                        "{}\n{\"k\\\"\":\"\\u0000\\u001f\\n\\\\\xC3\xA9\xEF\xBF\xBD[\","
                        "\"list\":[-9223372036854775808,false],\"b\":1e2}");
    buffer_free(&out);
}

#define PICK(list, seed) (list)[support_random(seed) % COUNT_OF(list)]

static void generate_string(struct buffer *out, uint64_t *seed)
{
    static const char *const pieces[] = {
        "a",
        "some plain text",
        "\\\"",
        "\\\\",
        "\\/",
        "\\b\\f\\n\\r\\t",
        "\\u0061",
        "\\u00E9",
        "\\u20ac",
        "\\ud83c\\udf4e",
        "\xC3\xA9",
        "\xE2\x84\xAA",
        "\xF0\x9F\x8D\x8E",
        "}",
        "]",
        ",:",
    };
    buffer_append_byte(out, '"');
    for (uint32_t count = support_random(seed) % 5; count > 0; count--)
        buffer_append_text(out, PICK(pieces, seed));
    buffer_append_byte(out, '"');
}

static void generate(struct buffer *out, uint64_t *seed, int depth)
{
    static const char *const scalars[] = {"true", "false", "null", "0", "-17", "2.5", "1E-2"};
    static const char *const spaces[] = {"", "", " ", "\r\n\t"};
    uint32_t kind = support_random(seed) % (depth > 0 ? 5 : 2);
    buffer_append_text(out, PICK(spaces, seed));
    if (kind == 0) {
        buffer_append_text(out, PICK(scalars, seed));
    } else if (kind == 1) {
        generate_string(out, seed);
    } else {
        buffer_append_byte(out, kind == 2 ? '[' : '{');
        for (uint32_t count = support_random(seed) % 4; count > 0; count--) {
            if (kind != 2) {
                generate_string(out, seed);
                buffer_append_text(out, PICK(spaces, seed));
                buffer_append_byte(out, ':');
            }
            generate(out, seed, depth - 1);
            buffer_append_text(out, count > 1 ? "," : "");
        }
        buffer_append_byte(out, kind == 2 ? ']' : '}');
    }
    buffer_append_text(out, PICK(spaces, seed));
}

static void damage(struct buffer *text, uint64_t *seed)
{
    static const char bytes[] = "\"\\{}[],:0-+.eu \n\x1F\x80\xC3\xED\xFF";
    size_t place = support_random(seed) % text->length;
    if (support_random(seed) % 8 == 0)
        text->length = place;
    else
        text->data[place] = bytes[support_random(seed) % (sizeof bytes - 1)];
}

/* Writes the value anew from its decoded parts. */
static void rebuild(struct buffer *out, struct arena *arena, const char *key, struct slice value)
{
    struct slice rest = span_inside(value);
    if (span_type(value) == SPAN_OBJECT) {
        write_object(out, key);
        for (struct span_member member; span_next_member(&rest, &member);) {
            const char *name = span_text(arena, member.key);
            assert_true(span_is(member.key, name));
            rebuild(out, arena, name, member.value);
        }
        write_object_end(out);
    } else if (span_type(value) == SPAN_ARRAY) {
        write_array(out, key);
        for (struct slice element; span_next_element(&rest, &element);)
            rebuild(out, arena, NULL, element);
        write_array_end(out);
    } else if (span_type(value) == SPAN_STRING) {
        write_bytes(out, key, span_bytes(arena, value));
    } else {
        write_span(out, key, value);
    }
}

/* Valid JSON that jansson cannot hold, and that the first test covers. */
static bool is_beyond_jansson(const json_error_t *error)
{
    return json_error_code(error) == json_error_numeric_overflow ||
           json_error_code(error) == json_error_null_byte_in_key ||
           strstr(error->text, "invalid Unicode");
}

/* Returns whether the text is valid. */
static bool compare_with_jansson(struct arena *arena, struct slice text)
{
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_error_t error;
    json_t *theirs = arena_json(arena, json_loadb(text.data, text.length, flags, &error));
    struct slice ours = json_scan(text, NULL);
    if (!theirs && is_beyond_jansson(&error))
        return false;
    if (!ours.data != !theirs)
        fail_msg("the two disagree on %.*s", (int)text.length, text.data);
    if (!theirs)
        return false;
    struct buffer out = {0};
    rebuild(&out, arena, NULL, ours);
    assert_true(
        json_equal(theirs, arena_json(arena, json_loadb(out.data, out.length, flags, NULL))));
    buffer_free(&out);
    return true;
}

static void agrees_with_jansson_on_valid_and_damaged_text(void **state)
{
    (void)state;
    uint64_t seed = 8259;
    int valid = 0;
    for (int round = 0; round < 30000; round++) {
        struct arena arena = {0};
        struct buffer text = {0};
        generate(&text, &seed, 4);
        if (round % 3 > 0)
            damage(&text, &seed);
        valid += compare_with_jansson(&arena, exact_copy(&arena, buffer_slice(&text)));
        buffer_free(&text);
        arena_free(&arena);
    }
    assert_in_range(valid, 11000, 20000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accepts_what_a_tree_parser_would_change_or_refuse),
        cmocka_unit_test(refuses_bad_text_and_says_where),
        cmocka_unit_test(bounds_the_depth),
        cmocka_unit_test(judges_every_byte_at_every_place_in_a_word),
        cmocka_unit_test(finds_members_by_their_decoded_keys),
        cmocka_unit_test(never_takes_one_container_for_the_other),
        cmocka_unit_test(keeps_nul_and_lone_surrogates_out_of_text),
        cmocka_unit_test(reads_only_integers_that_fit),
        cmocka_unit_test(writes_commas_escapes_and_spans),
        cmocka_unit_test(agrees_with_jansson_on_valid_and_damaged_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
