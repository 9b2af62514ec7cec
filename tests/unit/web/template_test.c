#include "tests/unit/support.h"

#include "core/base/memory.h"
#include "core/base/text.h"
#include "web/template.h"

#include <string.h>

static bool render(struct buffer *out, const char *source, const json_t *values)
{
    const struct embedded_file items[] = {
        {"page", source, strlen(source)},
        {"part", "<i>{{name}}</i>", strlen("<i>{{name}}</i>")},
    };
    return template_render(out, &(struct embedded_files){items, COUNT_OF(items)}, "page", values);
}

static void assert_renders(const char *source, const char *json, const char *expected)
{
    json_t *values = json_loads(json, JSON_ALLOW_NUL, NULL);
    assert_non_null(values);
    struct buffer out = {0};
    assert_true(render(&out, source, values));
    assert_string_equal(buffer_text(&out), expected);
    buffer_free(&out);
    json_decref(values);
}

static void values_are_escaped_and_never_expanded(void **state)
{
    (void)state;
    assert_renders("{{a}}", "{\"a\": \"<b x='1' y=\\\"2\\\">&\"}",
                   "&lt;b x=&#39;1&#39; y=&quot;2&quot;&gt;&amp;");
    assert_renders("{{a}}", "{\"a\": \"{{b}}\", \"b\": \"secret\"}", "{{b}}");
    assert_renders("{{>part}}", "{\"name\": \"<\"}", "<i>&lt;</i>");
    assert_renders("{{a}} {{b.c}}{{missing}}{{b.c.d}}", "{\"a\": -7, \"b\": {\"c\": \"x\"}}",
                   "-7 x");
}

static void hidden_characters_become_visible(void **state)
{
    (void)state;
    assert_renders("{{a}}", "{\"a\": \"a\\u202Eb\\u200Bc\\u0000d\\n\\u00E9\"}",
                   "a\uFFFDb\uFFFDc\uFFFDd\n\u00E9");
}

static void sections_repeat_nest_and_look_outwards(void **state)
{
    (void)state;
    assert_renders("{{#list}}[{{.}}]{{/list}}", "{\"list\": [\"a\", 1]}", "[a][1]");
    assert_renders("{{#list}}{{name}}({{#list}}{{name}}{{top}}{{/list}}){{/list}}",
                   "{\"top\": \"!\", \"list\": [{\"name\": \"a\", \"list\": [{\"name\": \"b\"}]}]}",
                   "a(b!)");
    assert_renders("{{#item}}[{{name}}]{{/item}}",
                   "{\"name\": \"out\", \"item\": {\"name\": null}}", "[]");
}

static void empty_values_are_not_set(void **state)
{
    (void)state;
    static const char source[] = "{{#a}}yes{{/a}}{{^a}}no{{/a}}";
    static const char *const unset[] = {"{}",         "{\"a\": null}", "{\"a\": false}",
                                        "{\"a\": 0}", "{\"a\": \"\"}", "{\"a\": []}"};
    static const char *const set[] = {"{\"a\": true}", "{\"a\": 2}", "{\"a\": \"x\"}",
                                      "{\"a\": {}}"};
    for (size_t i = 0; i < COUNT_OF(unset); i++)
        assert_renders(source, unset[i], "no");
    for (size_t i = 0; i < COUNT_OF(set); i++)
        assert_renders(source, set[i], "yes");
}

static void malformed_templates_fail(void **state)
{
    (void)state;
    static const char *const sources[] = {
        "{{a", "{{}}", "{{#a}}", "{{/a}}", "{{#a}}{{/b}}", "{{>missing}}", "{{>page}}",
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        struct buffer out = {0};
        assert_false(render(&out, sources[i], NULL));
        buffer_free(&out);
    }
}

static void no_bytes_come_out_as_markup_or_invalid_text(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        char bytes[24];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)support_random(&seed);
        json_t *value = json_stringn_nocheck(bytes, sizeof bytes);
        struct buffer out = {0};
        assert_true(render(&out, "{{.}}", value));
        assert_true(text_is_valid(buffer_slice(&out)));
        assert_null(strpbrk(buffer_text(&out), "<>\"'"));
        buffer_free(&out);
        json_decref(value);
    }
}

static void every_shipped_template_is_well_formed(void **state)
{
    (void)state;
    assert_true(embedded_templates.count > 0);
    for (size_t i = 0; i < embedded_templates.count; i++) {
        struct buffer out = {0};
        assert_true(
            template_render(&out, &embedded_templates, embedded_templates.items[i].name, NULL));
        buffer_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_escaped_and_never_expanded),
        cmocka_unit_test(hidden_characters_become_visible),
        cmocka_unit_test(sections_repeat_nest_and_look_outwards),
        cmocka_unit_test(empty_values_are_not_set),
        cmocka_unit_test(malformed_templates_fail),
        cmocka_unit_test(no_bytes_come_out_as_markup_or_invalid_text),
        cmocka_unit_test(every_shipped_template_is_well_formed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
