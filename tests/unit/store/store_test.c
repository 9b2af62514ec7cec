#include "core/base/embedded.h"
#include "core/base/memory.h"
#include "store/accounts/users.h"
#include "store/oauth/access.h"
#include "store/oauth/personal_tokens.h"
#include "store/sql/sql.h"
#include "store/sweep.h"
#include "tests/unit/support.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct fixture {
    char *directory;
    struct clock clock;
    struct log log;
    struct arena arena;
    struct store *store;
};

static int open_store(void **state)
{
    struct error error;
    struct fixture *fixture = *state = memory_new(sizeof *fixture);
    fixture->directory = support_directory();
    fixture->store = support_store(fixture->directory, &fixture->clock, &fixture->log, &error);
    return fixture->store ? 0 : -1;
}

static int close_store(void **state)
{
    struct fixture *fixture = *state;
    store_close(fixture->store);
    arena_free(&fixture->arena);
    support_remove_directory(fixture->directory);
    free(fixture);
    return 0;
}

struct count {
    const char *sql;
    int64_t value;
};

static enum store_result read_count(struct database *database, void *context)
{
    struct count *count = context;
    count->value = sql_scalar(database, count->sql, NULL);
    return STORE_OK;
}

static int64_t count_of(struct fixture *fixture, const char *sql)
{
    struct count count = {sql, -1};
    assert_int_equal(store_write(fixture->store, read_count, &count), STORE_OK);
    return count.value;
}

static void migrations_are_numbered_without_a_gap(void **state)
{
    (void)state;
    for (size_t i = 0; i < embedded_migrations.count; i++) {
        int64_t number = 0;
        assert_true(
            slice_to_integer((struct slice){embedded_migrations.items[i].name, 4}, &number));
        assert_int_equal(number, i + 1);
    }
}

static enum store_result write_then_perhaps_fail(struct database *database, void *fails)
{
    sql_run(database, "INSERT INTO audit_record (at, event) VALUES (0, 'test')", NULL);
    if (*(const bool *)fails)
        sql_run(database, "INSERT INTO audit_record (at, event) VALUES (0, NULL)", NULL);
    return STORE_OK;
}

static enum store_result store_odd_texts(struct database *database, void *context)
{
    static const char *const pieces[] = {
        "", "a", "A", "00", "\xff", "\xc3", "\xa9", "\xed\xa0\x80", "\xf4\x8f\xbf\xbf"};
    struct arena arena = {0};
    size_t *surprises = context;
    const size_t kinds = COUNT_OF(pieces);
    for (size_t i = 0; i < kinds * kinds * kinds; i++) {
        struct buffer text = {0};
        for (size_t rest = i, place = 0; place < 3; place++, rest /= kinds) {
            const char *piece = pieces[rest % kinds];
            buffer_append(&text, *piece ? slice_of(piece) : (struct slice){piece, 1});
        }
        struct row *row =
            sql_first(database, "INSERT INTO retired_name (name) VALUES (?1) RETURNING name",
                      SQL_VALUES(sql_slice(buffer_slice(&text))));
        *surprises += !row || !slice_equal(row_slice(row, 0, &arena), buffer_slice(&text));
        buffer_free(&text);
    }
    arena_free(&arena);
    return STORE_OK;
}

/* The first piece stands for NUL. The names are a primary key, so no two may become one. */
static void any_bytes_are_kept_as_text_and_stay_distinct(void **state)
{
    struct fixture *fixture = *state;
    size_t surprises = 0;
    assert_int_equal(store_write(fixture->store, store_odd_texts, &surprises), STORE_OK);
    assert_int_equal(surprises, 0);
}

struct writer_thread {
    pthread_t thread;
    struct store *store;
    enum store_result (*write)(struct store *store, store_operation *operation, void *context);
    bool fails;
    int runs;
    int surprises;
};

static enum store_result count_and_write(struct database *database, void *context)
{
    struct writer_thread *writer = context;
    writer->runs++;
    return write_then_perhaps_fail(database, &writer->fails);
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

static enum store_result write_in_two_steps(struct store *store, store_operation *operation,
                                            void *context)
{
    struct arena arena = {0};
    sem_t finished;
    sem_init(&finished, 0, 0);
    const struct write *write =
        store_write_begin(store, operation, context, &arena, (struct waker){post, &finished});
    sem_wait(&finished);
    enum store_result result = store_write_result(write);
    arena_free(&arena);
    return result;
}

static void *write_many(void *argument)
{
    struct writer_thread *writer = argument;
    for (int i = 0; i < 10; i++)
        writer->surprises += writer->write(writer->store, count_and_write, writer) !=
                             (writer->fails ? STORE_FAILED : STORE_OK);
    return NULL;
}

static void a_failed_write_is_undone_and_spares_its_group(void **state)
{
    struct fixture *fixture = *state;
    struct writer_thread writers[8];
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        writers[i] = (struct writer_thread){.store = fixture->store,
                                            .write = i % 4 ? write_in_two_steps : store_write,
                                            .fails = i == 3 || i == 4};
        assert_int_equal(pthread_create(&writers[i].thread, NULL, write_many, &writers[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        pthread_join(writers[i].thread, NULL);
        assert_int_equal(writers[i].surprises, 0);
        if (writers[i].write == store_write)
            assert_int_equal(writers[i].runs, 10);
    }
    assert_int_equal(count_of(fixture, "SELECT count(*) FROM audit_record"), 60);
}

/* Queued writes linger, so these share a savepoint. */
static void a_failed_write_spares_those_that_share_its_savepoint(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 9; i++) {
        struct arena arena = {0};
        bool *fails = arena_new(&arena, sizeof *fails);
        *fails = i % 4 == 0;
        store_write_later(fixture->store, write_then_perhaps_fail, fails, &arena);
    }
    assert_int_equal(store_write(fixture->store, write_then_perhaps_fail, &(bool){false}),
                     STORE_OK);
    assert_int_equal(count_of(fixture, "SELECT count(*) FROM audit_record"), 7);
}

struct import {
    struct store *store;
    atomic_int importers;
    atomic_bool is_writing;
    int done;
    int done_before_short;
    atomic_bool has_short_write;
};

static enum store_result write_short(struct database *database, void *context)
{
    (void)database;
    struct import *import = context;
    import->done_before_short = import->done;
    return STORE_OK;
}

#define IMPORTERS 4

/* The first lasts until the other importers, and then a short write, have come. */
static enum store_result write_long(struct database *database, void *context)
{
    (void)database;
    struct import *import = context;
    import->is_writing = true;
    while (!import->has_short_write)
        sched_yield();
    import->done++;
    return STORE_OK;
}

static void *run_importer(void *context)
{
    struct import *import = context;
    import->importers++;
    store_write_bulk(import->store, write_long, import);
    return NULL;
}

static void a_write_waits_for_one_bulk_write_at_most(void **state)
{
    struct fixture *fixture = *state;
    struct import import = {.store = fixture->store};
    pthread_t importers[IMPORTERS];
    for (size_t i = 0; i < IMPORTERS; i++)
        assert_int_equal(pthread_create(&importers[i], NULL, run_importer, &import), 0);
    while (import.importers < IMPORTERS || !import.is_writing)
        sched_yield();
    sem_t finished;
    sem_init(&finished, 0, 0);
    const struct write *write = store_write_begin(fixture->store, write_short, &import,
                                                  &fixture->arena, (struct waker){post, &finished});
    import.has_short_write = true;
    sem_wait(&finished);
    assert_int_equal(store_write_result(write), STORE_OK);
    for (size_t i = 0; i < IMPORTERS; i++)
        pthread_join(importers[i], NULL);
    assert_int_equal(import.done_before_short, 1);
    assert_int_equal(import.done, IMPORTERS);
}

struct reading {
    struct store *store;
    struct database *used;
};

static enum store_result note_connection(struct database *database, void *context)
{
    ((struct reading *)context)->used = database;
    return STORE_OK;
}

static void *read_once(void *context)
{
    struct reading *reading = context;
    store_read(reading->store, note_connection, reading);
    return NULL;
}

static void no_other_thread_takes_the_reader_of_the_one_that_opened_the_store(void **state)
{
    const struct fixture *fixture = *state;
    struct reading own = {.store = fixture->store};
    struct reading other = own;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, read_once, &other), 0);
    pthread_join(thread, NULL);
    read_once(&own);
    assert_true(own.used && other.used && own.used != other.used);
}

static void the_sweep_takes_what_expired_and_leaves_the_rest(void **state)
{
    struct fixture *fixture = *state;
    struct user user = {.name = "alice"};
    assert_int_equal(store_add_user(fixture->store, &fixture->arena, &user), STORE_OK);
    struct personal_token brief = {user.id, "notes", "binding", "notes:read",
                                   .lifetime_seconds = 60};
    struct personal_token lasting = {user.id, "notes", "binding", "notes:read",
                                     .lifetime_seconds = 86400};
    store_create_personal_token(fixture->store, &fixture->arena, &brief);
    store_create_personal_token(fixture->store, &fixture->arena, &lasting);
    assert_int_equal(count_of(fixture, "SELECT count(*) FROM grant_record"), 2);

    assert_int_equal(store_sweep(fixture->store, 10), STORE_NOT_FOUND);
    fixture->clock.offset_ms = INT64_C(3600) * 1000;
    assert_int_equal(store_sweep(fixture->store, 1), STORE_NOT_FOUND);
    assert_int_equal(count_of(fixture, "SELECT count(*) FROM grant_record"), 1);
    assert_int_equal(count_of(fixture, "SELECT count(*) FROM audit_record"), 1);
    struct access access;
    struct digest hash = digest_of(slice_of(lasting.text));
    assert_int_equal(store_find_access(fixture->store, &fixture->arena, &hash, &access), STORE_OK);
    assert_string_equal(access.principal.user_name, "alice");
}

static void the_sweep_leaves_the_last_token_of_a_grant_that_is_in_use(void **state)
{
    struct fixture *fixture = *state;
    struct user user = {.name = "alice"};
    assert_int_equal(store_add_user(fixture->store, &fixture->arena, &user), STORE_OK);
    struct personal_token brief = {user.id, "notes", "binding", "notes:read",
                                   .lifetime_seconds = 60};
    store_create_personal_token(fixture->store, &fixture->arena, &brief);

    fixture->clock.offset_ms = INT64_C(3600) * 1000;
    store_touch_grant_later(fixture->store, count_of(fixture, "SELECT id FROM grant_record"));
    assert_int_equal(store_sweep(fixture->store, 10), STORE_NOT_FOUND);
    assert_int_equal(count_of(fixture, "SELECT count(*) FROM grant_record"), 1);
    fixture->clock.offset_ms *= 2;
    assert_int_equal(store_sweep(fixture->store, 10), STORE_NOT_FOUND);
    assert_int_equal(count_of(fixture, "SELECT count(*) FROM grant_record"), 0);
}

/* If the writer thread did not block the signal, the signal would end this program. */
static void a_signal_that_the_caller_holds_back_waits_for_it(void **state)
{
    assert_int_equal(count_of(*state, "SELECT 1"), 1);
    sigset_t held;
    sigset_t usual;
    sigemptyset(&held);
    sigaddset(&held, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &held, &usual);
    kill(getpid(), SIGTERM);
    assert_int_equal(sigtimedwait(&held, NULL, &(struct timespec){0}), SIGTERM);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

struct crowd {
    struct store *store;
    atomic_int arrived;
    atomic_int reading;
    atomic_bool may_finish;
};

static enum store_result read_slowly(struct database *database, void *context)
{
    (void)database;
    struct crowd *crowd = context;
    crowd->reading++;
    while (!crowd->may_finish)
        usleep(1000);
    return STORE_OK;
}

static void *search(void *context)
{
    struct crowd *crowd = context;
    crowd->arrived++;
    store_read_bulk(crowd->store, read_slowly, crowd);
    return NULL;
}

static void *count_users(void *store)
{
    struct count count = {"SELECT count(*) FROM users", -1};
    return store_read(store, read_count, &count) == STORE_OK ? store : NULL;
}

static void searches_leave_connections_for_other_reads(void **state)
{
    struct crowd crowd = {.store = ((struct fixture *)*state)->store};
    pthread_t searchers[32];
    for (size_t i = 0; i < COUNT_OF(searchers); i++)
        pthread_create(&searchers[i], NULL, search, &crowd);
    while (crowd.arrived < (int)COUNT_OF(searchers) || crowd.reading < 8)
        sched_yield();
    pthread_t other;
    void *answered = NULL;
    pthread_create(&other, NULL, count_users, crowd.store);
    pthread_join(other, &answered);
    crowd.may_finish = true;
    for (size_t i = 0; i < COUNT_OF(searchers); i++)
        pthread_join(searchers[i], NULL);
    assert_non_null(answered);
    assert_int_equal(crowd.reading, COUNT_OF(searchers));
}

/* Grant 1 has one access token, and grant 2 has 50,000. Each expires at its own number. */
static enum store_result add_small_and_large_grant(struct database *database, void *context)
{
    (void)context;
    sql_run(database,
            "INSERT INTO client_record (client_id, kind, metadata, created_at)"
            " VALUES ('machine', 'preregistered', '{}', 0)",
            NULL);
    sql_run(database,
            "INSERT INTO grant_record (id, client_id, service, binding, scope, created_at)"
            " VALUES (1, 'machine', 's', 'a', '', 0), (2, 'machine', 's', 'b', '', 0)",
            NULL);
    for (int64_t number = 0; number <= 50000; number++) {
        struct digest hash = digest_of((struct slice){(const char *)&number, sizeof number});
        sql_run(database,
                "INSERT INTO token_record (hash, kind, grant_id, scope, issued_at, expires_at)"
                " VALUES (?1, 'access', ?2, '', 0, ?3)",
                SQL_VALUES(sql_digest(&hash), sql_integer(number ? 2 : 1), sql_integer(number)));
    }
    return STORE_OK;
}

/* In nanoseconds of this thread's processor time, the least of several tries. */
static int64_t cost_of_grant_access(struct fixture *fixture, int64_t grant_id, int64_t expires_at)
{
    int64_t least = INT64_MAX;
    for (int i = 0; i < 10; i++) {
        struct access access;
        struct timespec from;
        struct timespec to;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
        enum store_result found =
            store_find_grant_access(fixture->store, &fixture->arena, grant_id, &access);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
        assert_int_equal(found, STORE_OK);
        assert_int_equal(access.expires_at, expires_at);
        int64_t cost = (int64_t)(to.tv_sec - from.tv_sec) * 1000000000 + to.tv_nsec - from.tv_nsec;
        least = cost < least ? cost : least;
    }
    return least;
}

/* The event loop makes this look-up. */
static void a_grant_with_many_tokens_is_looked_up_without_reading_them_all(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(store_write(fixture->store, add_small_and_large_grant, NULL), STORE_OK);
    assert_in_range(cost_of_grant_access(fixture, 2, 50000), 0,
                    cost_of_grant_access(fixture, 1, 0) * 10 + 1000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(migrations_are_numbered_without_a_gap),
        cmocka_unit_test_setup_teardown(any_bytes_are_kept_as_text_and_stay_distinct, open_store,
                                        close_store),
        cmocka_unit_test_setup_teardown(a_failed_write_is_undone_and_spares_its_group, open_store,
                                        close_store),
        cmocka_unit_test_setup_teardown(a_failed_write_spares_those_that_share_its_savepoint,
                                        open_store, close_store),
        cmocka_unit_test_setup_teardown(the_sweep_leaves_the_last_token_of_a_grant_that_is_in_use,
                                        open_store, close_store),
        cmocka_unit_test_setup_teardown(
            a_grant_with_many_tokens_is_looked_up_without_reading_them_all, open_store,
            close_store),
        cmocka_unit_test_setup_teardown(a_write_waits_for_one_bulk_write_at_most, open_store,
                                        close_store),
        cmocka_unit_test_setup_teardown(
            no_other_thread_takes_the_reader_of_the_one_that_opened_the_store, open_store,
            close_store),
        cmocka_unit_test_setup_teardown(searches_leave_connections_for_other_reads, open_store,
                                        close_store),
        cmocka_unit_test_setup_teardown(the_sweep_takes_what_expired_and_leaves_the_rest,
                                        open_store, close_store),
        cmocka_unit_test_setup_teardown(a_signal_that_the_caller_holds_back_waits_for_it,
                                        open_store, close_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
