#include "mcp/param_headers.h"
#include "tests/unit/support.h"

#include "core/base/memory.h"

static struct slice json(const char *text)
{
    struct slice value = json_scan(slice_of(text), NULL);
    assert_non_null(value.data);
    return value;
}

static const char *read_schema(struct arena *arena, const char *schema, const char *arguments,
                               struct param_header **params)
{
    const char *definition = arena_format(arena, "{\"name\":\"t\",\"inputSchema\":%s}", schema);
    return param_headers_read(arena, json(definition), arguments ? json(arguments) : SLICE_ABSENT,
                              params);
}

#define MARKED(type, name) "{\"type\":" type ",\"x-mcp-header\":" name "}"
#define TEXT(name) MARKED("\"string\"", "\"" name "\"")
#define WITH(property) "{\"properties\":{\"a\":" property "}}"

static void misplaced_or_malformed_marks_make_a_tool_invalid(void **state)
{
    (void)state;
    static const char *const schemas[] = {
        TEXT("Root"),
        WITH(TEXT("")),
        WITH(TEXT("Two Words")),
        WITH(TEXT("A:B")),
        WITH(TEXT("A\\r\\nB")),
        WITH(TEXT("A\\u0000")),
        WITH(TEXT("Größe")),
        WITH(MARKED("\"string\"", "7")),
        WITH(MARKED("\"number\"", "\"A\"")),
        WITH(MARKED("\"object\"", "\"A\"")),
        WITH(MARKED("[\"string\",\"array\"]", "\"A\"")),
        WITH(MARKED("[\"null\"]", "\"A\"")),
        WITH("{\"x-mcp-header\":\"A\"}"),
        WITH("{\"items\":" TEXT("A") "}"),
        WITH("{\"anyOf\":[" TEXT("A") "]}"),
        "{\"$defs\":{\"d\":" WITH(TEXT("A")) "}}",
        "{\"properties\":{\"a\":" TEXT("Same") ",\"b\":" WITH(TEXT("sAME")) "}}",
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(schemas); i++) {
        struct param_header *params;
        if (!read_schema(&arena, schemas[i], NULL, &params))
            fail_msg("accepted %s", schemas[i]);
        assert_null(params);
    }
    arena_free(&arena);
}

static void the_words_of_a_mark_in_a_name_or_in_data_mark_nothing(void **state)
{
    (void)state;
    static const char *const schemas[] = {
        "{\"properties\":{\"x-mcp-header\":{\"type\":\"object\"}}}",
        WITH("{\"description\":\"x-mcp-header\"}"),
        WITH("{\"default\":{\"x-mcp-header\":1},\"enum\":[{\"x-mcp-header\":1}]}"),
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(schemas); i++) {
        struct param_header *params;
        assert_null(read_schema(&arena, schemas[i], NULL, &params));
        assert_null(params);
    }
    arena_free(&arena);
}

static void a_value_is_read_at_the_path_of_its_property(void **state)
{
    (void)state;
    static const char schema[] = WITH(WITH(MARKED("[\"integer\",\"null\"]", "\"Deep\"")));
    struct arena arena = {0};
    struct param_header *params;
    assert_null(read_schema(&arena, schema, "{\"a\":{\"a\":7}}", &params));
    assert_string_equal(params->header, "Mcp-Param-Deep");
    assert_true(slice_is(params->value, "7"));
    assert_null(params->next);

    static const char *const without[] = {"{}", "{\"a\":7}", "{\"a\":{\"a\":null}}", "[7]"};
    for (size_t i = 0; i < COUNT_OF(without); i++) {
        assert_null(read_schema(&arena, schema, without[i], &params));
        assert_null(params->value.data);
    }
    assert_non_null(read_schema(&arena, schema, "{\"a\":{\"a\":7,\"a\":8}}", &params));
    arena_free(&arena);
}

static void a_value_is_wrapped_only_if_http_would_change_it(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\"us-west1\"", "us-west1"},
        {"\"\"", ""},
        {"\"a\\tb c\"", "a\tb c"},
        {"\"Hello, 世界\"", "=?base64?SGVsbG8sIOS4lueVjA==?="},
        {"\" padded \"", "=?base64?IHBhZGRlZCA=?="},
        {"\"line1\\nline2\"", "=?base64?bGluZTEKbGluZTI=?="},
        {"\"\\u0000\"", "=?base64?AA==?="},
        {"\"=?base64?literal?=\"", "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="},
        {"\"=?base64?=\"", "=?base64?="},
        {"-7", "-7"},
        {"4.2e1", "42"},
        {"18446744073709551616", "18446744073709551616"},
        {"1e999", "1e999"},
        {"false", "false"},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(param_header_encode(&arena, json(cases[i][0])), cases[i][1]);
        assert_true(param_header_matches(&arena, cases[i][1], json(cases[i][0])));
    }
    assert_null(param_header_encode(&arena, json("[1]")));
    assert_null(param_header_encode(&arena, SLICE_ABSENT));
    arena_free(&arena);
}

static void a_header_that_is_malformed_or_says_something_else_does_not_match(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\"Hello\"", "=?base64?SGVsbG8?="},
        {"\"Hello\"", "=?base64?SGVs!!!bG8=?="},
        {"\"Hello\"", "=?BASE64?SGVsbG8=?="},
        {"\"é\"", "é"},
        {"\"42\"", "42.0"},
        {"42", "\"42\""},
        {"42", "42x"},
        {"9007199254740993", "9007199254740992"},
        {"null", "null"},
        {"{}", "{}"},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (param_header_matches(&arena, cases[i][1], json(cases[i][0])))
            fail_msg("%s matched %s", cases[i][1], cases[i][0]);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(misplaced_or_malformed_marks_make_a_tool_invalid),
        cmocka_unit_test(the_words_of_a_mark_in_a_name_or_in_data_mark_nothing),
        cmocka_unit_test(a_value_is_read_at_the_path_of_its_property),
        cmocka_unit_test(a_value_is_wrapped_only_if_http_would_change_it),
        cmocka_unit_test(a_header_that_is_malformed_or_says_something_else_does_not_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
