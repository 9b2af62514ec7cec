#include "core/base/memory.h"
#include "mcp/backend/channel/sse.h"
#include "mcp/lines.h"
#include "tests/unit/support.h"

#include <string.h>

#define CUTS 200

static struct slice next_piece(struct slice *rest, uint64_t *seed)
{
    struct slice piece = *seed ? slice_first(*rest, 1 + support_random(seed) % 9) : *rest;
    *rest = slice_after(*rest, piece.length);
    return piece;
}

static void note(struct buffer *seen, struct slice text, bool oversized)
{
    buffer_append_text(seen, oversized ? "<outline " : "<");
    buffer_append(seen, text);
    buffer_append_text(seen, ">");
}

/* With a seed of 0 the input comes whole. */
static void read_lines(struct buffer *seen, struct slice input, size_t limit, uint64_t seed)
{
    struct lines lines = {.partial.limit = limit};
    while (input.length > 0) {
        struct slice piece = next_piece(&input, &seed);
        for (struct line line; lines_next(&lines, &piece, &line);)
            note(seen, line.text, line.oversized);
    }
    lines_free(&lines);
}

static void read_events(struct buffer *seen, struct slice input, size_t limit, uint64_t seed)
{
    struct sse_reader reader = {.data.limit = limit};
    while (input.length > 0) {
        struct slice piece = next_piece(&input, &seed);
        for (struct sse_event event; sse_next(&reader, &piece, &event);) {
            buffer_append(seen, event.type);
            note(seen, event.data, event.oversized);
        }
    }
    buffer_append_text(seen, " id=");
    buffer_append(seen, buffer_slice(&reader.last_id));
    buffer_append_text(seen, " retry=");
    buffer_append_integer(seen, reader.retry_ms);
    sse_free(&reader);
}

typedef void reader_function(struct buffer *seen, struct slice input, size_t limit, uint64_t seed);

static void expect_however_cut(reader_function *read, const char *input, size_t limit,
                               const char *expected)
{
    for (uint64_t seed = 0; seed < CUTS; seed++) {
        struct buffer seen = {0};
        read(&seen, slice_of(input), limit, seed);
        assert_string_equal(buffer_text(&seen), expected);
        buffer_free(&seen);
    }
}

static void lines_are_whole_up_to_the_limit(void **state)
{
    (void)state;
    expect_however_cut(read_lines, "one\n\n0123456789\nunfinished", 10, "<one><><0123456789>");
    expect_however_cut(read_lines, "[0,[1,2],3]\nnext\n", 10, "<outline [0,[],3]><next>");
}

static void an_oversized_line_keeps_its_id_wherever_that_stands(void **state)
{
    (void)state;
    expect_however_cut(read_lines, "{\"id\":7,\"result\":{\"id\":8,\"a\":[{}]}}\n", 12,
                       "<outline {\"id\":7,\"result\":{}}>");
    expect_however_cut(read_lines, "{\"result\":{\"a\":\"}\\\"]\\\\\",\"id\":8},\"id\":7}\n", 12,
                       "<outline {\"result\":{},\"id\":7}>");
}

static void a_written_line_has_no_break_but_its_last(void **state)
{
    (void)state;
    struct buffer out = {0};
    buffer_append_text(&out, "1\n{\r\n\"a\":\"\\n\"\n}");
    lines_finish(&out, 2);
    assert_string_equal(buffer_text(&out), "1\n{  \"a\":\"\\n\" }\n");
    buffer_free(&out);
}

static void events_follow_the_html_standard(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"data: a\ndata:b\ndata\ndata:  c\n\n", "message<a\nb\n\n c> id= retry=0"},
        {"data: a\r\n\r\ndata: b\r\rdata: c\n\r\n", "message<a>message<b>message<c> id= retry=0"},
        {"\xEF\xBB\xBF"
         "data: a\n\n\xEF\xBB\xBF"
         "data: b\n\n",
         "message<a> id= retry=0"},
        {": data: no\nDATA: no\ndatas: no\n\n", " id= retry=0"},
        {"event: endpoint\ndata: /a\n\ndata: b\n\n", "endpoint</a>message<b> id= retry=0"},
        {"event: lost\n\ndata: b\n\n", "message<b> id= retry=0"},
        {"id: 1\nretry: 250\ndata:\n\nretry: soon\n\n", "message<> id=1 retry=250"},
        {"id: 1\n\nid: 2\ndata: unfinished\n", " id=1 retry=0"},
        {"id: 1\n\nid\n\n", " id= retry=0"},
        {"data: {\"a\":[1,2,3,4,5],\ndata: \"id\":1}\n\ndata: b\n\n",
         "message<outline {\"a\":[],\n\"id\":1}>message<b> id= retry=0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_however_cut(read_events, cases[i][0], 16, cases[i][1]);
}

static void a_restart_drops_only_the_unfinished_event(void **state)
{
    (void)state;
    struct sse_reader reader = {.data.limit = 100};
    struct sse_event event;
    struct slice rest = SLICE("id: 1\nretry: 5\n\nid: 2\ndata: cut");
    assert_false(sse_next(&reader, &rest, &event));
    sse_restart(&reader);
    rest = SLICE("data: whole\n\n");
    assert_true(sse_next(&reader, &rest, &event));
    assert_true(slice_is(event.data, "whole"));
    assert_string_equal(buffer_text(&reader.last_id), "1");
    assert_int_equal(reader.retry_ms, 5);
    sse_free(&reader);
}

static void an_endless_line_takes_bounded_memory(void **state)
{
    (void)state;
    static char filler[65536];
    memset(filler, 'x', sizeof(filler));
    static const char *const starts[] = {"data: ", "id: ", ":"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        struct sse_reader reader = {.data.limit = 1000};
        struct sse_event event;
        struct slice rest = slice_of(starts[i]);
        for (int round = 0; round < 20; round++) {
            assert_false(sse_next(&reader, &rest, &event));
            rest = (struct slice){filler, sizeof(filler)};
        }
        assert_in_range(reader.line.capacity + reader.data.bytes.capacity, 0, 16384);
        sse_free(&reader);
    }
}

static void random_streams_read_the_same_however_they_are_cut(void **state)
{
    (void)state;
    static const char *const words[] = {"data:", "data", "id:", "event:", "retry:", " ",
                                        "\n",    "\n",   "\r",  "\r\n",   "{\"a\"", "[",
                                        "}",     "\\",   "7",   ":"};
    for (uint64_t seed = 1; seed <= 2000; seed++) {
        uint64_t sequence = seed;
        struct buffer input = {0};
        for (int i = 0; i < 60; i++)
            buffer_append_text(&input, words[support_random(&sequence) % COUNT_OF(words)]);
        reader_function *read = seed % 2 ? read_events : read_lines;
        struct buffer whole = {0};
        struct buffer cut = {0};
        read(&whole, buffer_slice(&input), 12, 0);
        read(&cut, buffer_slice(&input), 12, seed);
        assert_string_equal(buffer_text(&whole), buffer_text(&cut));
        buffer_free(&input);
        buffer_free(&whole);
        buffer_free(&cut);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_whole_up_to_the_limit),
        cmocka_unit_test(an_oversized_line_keeps_its_id_wherever_that_stands),
        cmocka_unit_test(a_written_line_has_no_break_but_its_last),
        cmocka_unit_test(events_follow_the_html_standard),
        cmocka_unit_test(a_restart_drops_only_the_unfinished_event),
        cmocka_unit_test(an_endless_line_takes_bounded_memory),
        cmocka_unit_test(random_streams_read_the_same_however_they_are_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
