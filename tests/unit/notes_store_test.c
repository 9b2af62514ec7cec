#include "core/base/memory.h"
#include "core/base/text.h"
#include "store/mcp/notes.h"
#include "store/sqlite/sql.h"
#include "tests/unit/support.h"

#include <stdlib.h>
#include <string.h>

struct world {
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

static void execute(struct world *world, const char *sql)
{
    assert_int_equal(store_write(world->store, run_statement, &sql), STORE_OK);
}

/* The index reads "ann-2" as two words, one of which is the other user's whole id. */
static int open_world(void **state)
{
    struct world *world = memory_new(sizeof *world);
    struct error error;
    world->directory = support_directory();
    world->store = store_open(world->directory, &world->clock, &world->log, &error);
    assert_non_null(world->store);
    execute(world, "INSERT INTO user_record (id, name, admin, created_at)"
                   " VALUES ('ann', 'ann', 0, 0), ('ann-2', 'bob', 0, 0)");
    *state = world;
    return 0;
}

static int close_world(void **state)
{
    struct world *world = *state;
    execute(world, "INSERT INTO note_index (note_index, rank) VALUES ('integrity-check', 1)");
    store_close(world->store);
    support_remove_directory(world->directory);
    arena_free(&world->arena);
    free(world);
    return 0;
}

static void put(struct world *world, const char *user_id, const char *title, const char *text)
{
    bool created;
    world->clock.offset_ms += 1000;
    assert_int_equal(store_write_note(world->store, user_id, title, text, 1000, &created),
                     STORE_OK);
}

static struct note_page search(struct world *world, const char *query)
{
    struct note_page page;
    if (store_search_notes(world->store, &world->arena, "ann", query, 10, &page) != STORE_OK)
        fail_msg("the search failed for: %s", query);
    return page;
}

/* What the first user finds, in order and separated by commas. */
static const char *titles(struct world *world, const char *query)
{
    struct note_page page = search(world, query);
    const char *found[10];
    for (size_t index = 0; index < page.count; index++)
        found[index] = page.notes[index].title;
    return strings_join(&world->arena, (struct strings){found, page.count}, ",");
}

static void finds_what_a_person_means(void **state)
{
    struct world *world = *state;
    put(world, "ann", "Shopping", "Milk and eggs, or else NOT. :-) 🍎");
    put(world, "ann", "Café", "It's planning a \"new\" menu; mail e@x.org about C++");
    put(world, "ann", "旅", "私は東京に行く in May. Привет");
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
        {" ", "旅,Café,Shopping"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        if (strcmp(titles(world, cases[index][0]), cases[index][1]) != 0)
            fail_msg("%s found: %s", cases[index][0], titles(world, cases[index][0]));
    }
}

static void takes_any_text_and_keeps_it_to_one_user(void **state)
{
    struct world *world = *state;
    static const char *const pieces[] = {
        "\"",      "'",    "*",   "(", ")", ":",  "^",      "-",  "+",   ",",
        "{",       "}",    "\\",  " ", " ", "\n", "AND",    "OR", "NOT", "NEAR",
        "user_id", "text", "ann", "2", "é", "×",  "\u0301", "東",
    };
    put(world, "ann-2", "text", "AND OR NOT NEAR user_id ann 2 é × 東 \"'*():^-+,{}\\");
    uint64_t seed = 5;
    for (int round = 0; round < 2000; round++) {
        struct buffer query = {0};
        for (uint32_t count = support_random(&seed) % (round % 100 ? 7 : 2000); count > 0; count--)
            buffer_append_text(&query, pieces[support_random(&seed) % COUNT_OF(pieces)]);
        assert_int_equal(search(world, buffer_text(&query)).count, 0);
        buffer_free(&query);
    }
}

static void orders_by_title_then_time_whatever_others_write(void **state)
{
    struct world *world = *state;
    put(world, "ann", "red blue", "");
    put(world, "ann", "reds", "red red red blue");
    put(world, "ann", "blues", "red blue blue blue");
    for (int index = 0; index < 20; index++) {
        assert_string_equal(titles(world, "red blue"), "red blue,blues,reds");
        put(world, "ann-2", arena_format(&world->arena, "%d", index), index < 5 ? "red" : "blue");
    }
}

/* The last query matches a quarter of a million times, which must not make it slow. */
static void cuts_an_excerpt_from_around_the_match(void **state)
{
    struct world *world = *state;
    struct buffer text = {0};
    for (int index = 0; index < 250000; index++)
        buffer_append_text(&text, index == 500 ? "needle 針 " : "hay ");
    put(world, "ann", "stack", buffer_text(&text));
    buffer_free(&text);
    static const char *const queries[] = {"NEEDLE", "針", "stack needle hay"};
    for (size_t index = 0; index < COUNT_OF(queries); index++) {
        const char *excerpt = search(world, queries[index]).notes[0].text;
        assert_non_null(strstr(excerpt, "hay needle 針 hay"));
        assert_in_range(strlen(excerpt), 20, 400);
    }
}

static void forgets_the_words_of_a_replaced_note(void **state)
{
    struct world *world = *state;
    put(world, "ann", "note", "before");
    put(world, "ann", "note", "after");
    assert_string_equal(titles(world, "before"), "");
    assert_string_equal(titles(world, "after"), "note");
}

static void sweeps_a_removed_user_in_batches(void **state)
{
    struct world *world = *state;
    put(world, "ann", "kept", "word");
    for (int index = 0; index < 250; index++)
        put(world, "ann-2", arena_format(&world->arena, "%d", index), "word");
    assert_int_equal(store_sweep_notes(world->store), STORE_NOT_FOUND);
    execute(world, "DELETE FROM user_record WHERE id = 'ann-2'");

    struct note_page page;
    assert_int_equal(store_sweep_notes(world->store), STORE_OK);
    store_list_notes(world->store, &world->arena, "ann-2", "", "", 250, &page);
    assert_int_equal(page.count, 50);
    assert_int_equal(store_sweep_notes(world->store), STORE_NOT_FOUND);
    store_list_notes(world->store, &world->arena, "ann-2", "", "", 250, &page);
    assert_int_equal(page.count, 0);

    bool created;
    assert_int_equal(store_write_note(world->store, "ann-2", "late", "", 9, &created),
                     STORE_NOT_FOUND);
    assert_string_equal(titles(world, "word"), "kept");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_world, close_world)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(finds_what_a_person_means),
        TEST(takes_any_text_and_keeps_it_to_one_user),
        TEST(orders_by_title_then_time_whatever_others_write),
        TEST(cuts_an_excerpt_from_around_the_match),
        TEST(forgets_the_words_of_a_replaced_note),
        TEST(sweeps_a_removed_user_in_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
