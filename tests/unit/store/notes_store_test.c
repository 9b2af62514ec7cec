#include "core/base/memory.h"
#include "core/base/text.h"
#include "store/mcp/notes.h"
#include "store/sql/sql.h"
#include "tests/unit/support.h"

#include <stdlib.h>
#include <string.h>

struct fixture {
    char *directory;
    struct clock clock;
    struct log log;
    struct store *store;
    struct arena arena;
};

static enum store_result run_statement(struct database *database, void *sql)
{
    sql_run(database, *(const char **)sql, NULL);
    return STORE_OK;
}

static void execute(struct fixture *fixture, const char *sql)
{
    assert_int_equal(store_write(fixture->store, run_statement, &sql), STORE_OK);
}

/* The index reads "ann-2" as two words, one of which is the other user's whole id. */
static int set_up(void **state)
{
    struct fixture *fixture = memory_new(sizeof *fixture);
    struct error error;
    fixture->directory = support_directory();
    fixture->store = support_store(fixture->directory, &fixture->clock, &fixture->log, &error);
    assert_non_null(fixture->store);
    execute(fixture, "INSERT INTO user_record (id, name, admin, created_at)"
                     " VALUES ('ann', 'ann', 0, 0), ('ann-2', 'bob', 0, 0)");
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    if (!store_is_remote(fixture->store))
        execute(fixture, "INSERT INTO note_index (note_index, rank) VALUES ('integrity-check', 1)");
    store_close(fixture->store);
    support_remove_directory(fixture->directory);
    arena_free(&fixture->arena);
    free(fixture);
    return 0;
}

static void put(struct fixture *fixture, const char *user_id, const char *title, const char *text)
{
    bool created;
    fixture->clock.offset_ms += 1000;
    assert_int_equal(store_write_note(fixture->store, user_id, title, text, 1000, &created),
                     STORE_OK);
}

static struct note_page search(struct fixture *fixture, const char *query)
{
    struct note_page page;
    atomic_bool cancelled = false;
    if (store_search_notes(fixture->store, &fixture->arena, "ann", query, 10, &cancelled, &page) !=
        STORE_OK)
        fail_msg("the search failed for: %s", query);
    return page;
}

/* What the first user finds, in order and separated by commas. */
static const char *titles(struct fixture *fixture, const char *query)
{
    struct note_page page = search(fixture, query);
    const char *found[10];
    for (size_t index = 0; index < page.count; index++)
        found[index] = page.notes[index].title;
    return strings_join(&fixture->arena, (struct strings){found, page.count}, ",");
}

static void finds_what_a_person_means(void **state)
{
    struct fixture *fixture = *state;
    put(fixture, "ann", "Shopping", "Milk and eggs, or else NOT. :-) 🍎");
    put(fixture, "ann", "Café", "It's planning a \"new\" menu; mail e@x.org about C++");
    put(fixture, "ann", "旅", "私は東京に行く in May. Привет");
    put(fixture, "ann", "Route", "U\u0308ber Việt: ΟΔΟΣ 66, йод");
    static const char *const cases[][2] = {
        {"MILK eggs", "Shopping"},
        {"milk & eggs ?", "Shopping"},
        {"milk menu", ""},
        {"milk OR menu", ""},
        {"NOT", "Shopping"},
        {"cafe plan", "Café"},
        {"it’s", "Café"},
        {"\"new", "Café"},
        {"e@x.org", "Café"},
        {"c++", "Café"},
        {"(menu*)", "Café"},
        {"title:menu", ""},
        {"ann", ""},
        {"mi", ""},
        {"東京", "旅"},
        {"東京？ may", "旅"},
        {"東京 milk", ""},
        {"привет", "旅"},
        {"🍎", "Shopping"},
        {":-)", "Shopping"},
        {"%", ""},
        {"\"", "Café"},
        {"uber VIET", "Route"},
        {"ÜBER 66", "Route"},
        {"οδος", "Route"},
        {"ЙОД", "Route"},
        {"иод", ""},
        {"ber", ""},
        {" ", "Route,旅,Café,Shopping"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        if (strcmp(titles(fixture, cases[index][0]), cases[index][1]) != 0)
            fail_msg("%s found: %s", cases[index][0], titles(fixture, cases[index][0]));
    }
}

static void takes_any_text_and_keeps_it_to_one_user(void **state)
{
    struct fixture *fixture = *state;
    static const char *const pieces[] = {
        "\"",      "'",    "*",   "(", ")", ":",  "^",      "-",  "+",   ",",
        "{",       "}",    "\\",  " ", " ", "\n", "AND",    "OR", "NOT", "NEAR",
        "user_id", "text", "ann", "2", "é", "×",  "\u0301", "東",
    };
    put(fixture, "ann-2", "text", "AND OR NOT NEAR user_id ann 2 é × 東 \"'*():^-+,{}\\");
    uint64_t seed = 5;
    for (int round = 0; round < 2000; round++) {
        struct buffer query = {0};
        for (uint32_t count = support_random(&seed) % (round % 100 ? 7 : 2000); count > 0; count--)
            buffer_append_text(&query, pieces[support_random(&seed) % COUNT_OF(pieces)]);
        assert_int_equal(search(fixture, buffer_text(&query)).count, 0);
        buffer_free(&query);
    }
}

static void orders_by_title_then_time_whatever_others_write(void **state)
{
    struct fixture *fixture = *state;
    put(fixture, "ann", "red blue", "");
    put(fixture, "ann", "reds", "red red red blue");
    put(fixture, "ann", "blues", "red blue blue blue");
    for (int index = 0; index < 20; index++) {
        assert_string_equal(titles(fixture, "red blue"), "red blue,blues,reds");
        put(fixture, "ann-2", arena_format(&fixture->arena, "%d", index),
            index < 5 ? "red" : "blue");
    }
}

/* The last query matches a quarter of a million times, which must not make it slow. */
static void cuts_an_excerpt_from_around_the_match(void **state)
{
    struct fixture *fixture = *state;
    struct buffer text = {0};
    for (int index = 0; index < 250000; index++)
        buffer_append_text(&text, index == 500 ? "needle 針 " : "hay ");
    put(fixture, "ann", "stack", buffer_text(&text));
    buffer_free(&text);
    static const char *const queries[] = {"NEEDLE", "針", "stack needle hay"};
    for (size_t index = 0; index < COUNT_OF(queries); index++) {
        const char *excerpt = search(fixture, queries[index]).notes[0].text;
        assert_non_null(strstr(excerpt, "hay needle 針 hay"));
        assert_in_range(strlen(excerpt), 20, 400);
    }
}

static void forgets_the_words_of_a_replaced_note(void **state)
{
    struct fixture *fixture = *state;
    put(fixture, "ann", "note", "before");
    put(fixture, "ann", "note", "after");
    assert_string_equal(titles(fixture, "before"), "");
    assert_string_equal(titles(fixture, "after"), "note");
}

static void sweeps_a_removed_user_in_batches(void **state)
{
    struct fixture *fixture = *state;
    put(fixture, "ann", "kept", "word");
    for (int index = 0; index < 250; index++)
        put(fixture, "ann-2", arena_format(&fixture->arena, "%d", index), "word");
    assert_int_equal(store_sweep_notes(fixture->store), STORE_NOT_FOUND);
    execute(fixture, "DELETE FROM user_record WHERE id = 'ann-2'");

    struct note_page page;
    assert_int_equal(store_sweep_notes(fixture->store), STORE_OK);
    store_list_notes(fixture->store, &fixture->arena, "ann-2", "", "", 250, &page);
    assert_int_equal(page.count, 50);
    assert_int_equal(store_sweep_notes(fixture->store), STORE_NOT_FOUND);
    store_list_notes(fixture->store, &fixture->arena, "ann-2", "", "", 250, &page);
    assert_int_equal(page.count, 0);

    bool created;
    assert_int_equal(store_write_note(fixture->store, "ann-2", "late", "", 9, &created),
                     STORE_NOT_FOUND);
    assert_string_equal(titles(fixture, "word"), "kept");
}

static void stops_a_search_that_is_cancelled(void **state)
{
    struct fixture *fixture = *state;
    for (int index = 0; index < 50; index++)
        put(fixture, "ann", arena_format(&fixture->arena, "%d", index), "東京");
    struct note_page page;
    atomic_bool cancelled = true;
    assert_int_equal(
        store_search_notes(fixture->store, &fixture->arena, "ann", "東京", 10, &cancelled, &page),
        STORE_FAILED);
    assert_int_equal(page.count, 0);
    assert_int_equal(search(fixture, "東京").count, 10);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(finds_what_a_person_means),
        TEST(takes_any_text_and_keeps_it_to_one_user),
        TEST(orders_by_title_then_time_whatever_others_write),
        TEST(cuts_an_excerpt_from_around_the_match),
        TEST(forgets_the_words_of_a_replaced_note),
        TEST(stops_a_search_that_is_cancelled),
        TEST(sweeps_a_removed_user_in_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
