#include "store/store.h"

#include "core/base/file.h"
#include "core/base/memory.h"
#include "store/audit/tally.h"
#include "store/postgres/postgres.h"
#include "store/sql/writer.h"
#include "store/sqlite/driver.h"
#include "store/threads.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

/* PostgreSQL has few connections to give, 100 by default. */
#define REMOTE_READERS_MAX 16
#define BULK_READERS_MAX (REMOTE_READERS_MAX / 2)

struct store {
    char *location; /* a path, or the URL of a remote database */
    bool is_remote;
    const struct clock *clock;
    const struct log *log;
    struct writer *writer;
    struct tallies *tallies;
    atomic_size_t tracked_writes;     /* that are queued or being committed */
    _Atomic pthread_t reserver;       /* at first the thread that opened the store */
    struct database *reserved_reader; /* the reserver's alone; NULL while it reads */
    pthread_t loop_thread;
    atomic_bool is_off_loop; /* that thread may not wait for the store */
    pthread_mutex_t mutex;
    struct database *idle_readers; /* grows to the number of threads that read at once */
    sem_t remote_readers;          /* how many more may */
    sem_t bulk_readers;            /* likewise, for store_read_bulk() */
};

/* SQLite gives its journal the mode of the database, so the file is created here, private. */
static bool prepare_files(const char *directory, const char *path, struct error *error)
{
    struct stat status;
    if (!file_make_private_directory(directory, error))
        return false;
    if (stat(path, &status) == 0)
        return true;
    /*
     * Make a directory that was created by hand or by mktemp private, but never a shared one such
     * as /tmp.
     */
    if (stat(directory, &status) == 0 && S_ISDIR(status.st_mode) && !(status.st_mode & S_ISVTX))
        chmod(directory, 0700);
    return file_create_private(path, SLICE(""), error) || errno == EEXIST;
}

static struct database *open_database(const struct store *store, enum database_role role,
                                      struct error *error)
{
    return store->is_remote ? postgres_open(store->location, role, store->clock, store->log, error)
                            : sqlite_open(store->location, role, store->clock, store->log, error);
}

static struct writer *start_writer(const struct store *store, struct error *error)
{
    struct database *database = open_database(store, DATABASE_WRITER, error);
    if (!database || !(store->is_remote ? postgres_migrate(database, error)
                                        : sqlite_migrate(database, store->location, error))) {
        database_close(database);
        return NULL;
    }
    if (!store->is_remote)
        sqlite_prepare_for_writer(database);
    database->time_recorded_at = clock_steady_seconds(store->clock);
    return writer_start(database);
}

static struct store *open_at(const char *location, bool is_remote, const struct clock *clock,
                             const struct log *log, struct error *error)
{
    /*
     * Counting allocations takes a lock on each. A cache would begin with room for 20 pages, and a
     * statement with an IN list makes one each time. Once SQLite has started these do nothing.
     */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3_config(SQLITE_CONFIG_PAGECACHE, NULL, 0, 0);
    struct store *store = memory_new(sizeof *store);
    *store = (struct store){.is_remote = is_remote, .clock = clock, .log = log};
    store->location = memory_string(location);
    store->reserver = pthread_self();
    store->tallies = tallies_new(clock);
    pthread_mutex_init(&store->mutex, NULL);
    sem_init(&store->remote_readers, 0, REMOTE_READERS_MAX);
    sem_init(&store->bulk_readers, 0, BULK_READERS_MAX);
    if ((store->writer = start_writer(store, error)) &&
        (store->reserved_reader = open_database(store, DATABASE_READER, error)))
        return store;
    store_close(store);
    return NULL;
}

struct store *store_open(const char *directory, const struct clock *clock, const struct log *log,
                         struct error *error)
{
    struct arena arena = {0};
    const char *path = arena_format(&arena, "%s/postern.db", directory);
    struct store *store =
        prepare_files(directory, path, error) ? open_at(path, false, clock, log, error) : NULL;
    arena_free(&arena);
    return store;
}

bool store_is_database_url(const char *text)
{
    return slice_starts_with(slice_of(text), "postgresql://") ||
           slice_starts_with(slice_of(text), "postgres://");
}

struct store *store_connect(const char *url, const struct clock *clock, const struct log *log,
                            struct error *error)
{
    return open_at(url, true, clock, log, error);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    database_close(store->reserved_reader);
    while (store->idle_readers) {
        struct database *reader = store->idle_readers;
        store->idle_readers = reader->next_idle;
        database_close(reader);
    }
    if (store->writer) {
        store_audit_counts(store, true);
        writer_stop(store->writer);
    }
    tallies_free(store->tallies);
    pthread_mutex_destroy(&store->mutex);
    sem_destroy(&store->remote_readers);
    sem_destroy(&store->bulk_readers);
    free(store->location);
    free(store);
}

struct tallies *store_tallies(struct store *store)
{
    return store->tallies;
}

bool store_is_remote(const struct store *store)
{
    return store->is_remote;
}

void store_keep_off_thread(struct store *store)
{
    store->loop_thread = pthread_self();
    store->is_off_loop = store->is_remote;
}

void store_take_reserved_reader(struct store *store)
{
    store->reserver = pthread_self();
}

static void assert_may_wait(const struct store *store)
{
    (void)store;
    assert(!store->is_off_loop || !pthread_equal(pthread_self(), store->loop_thread));
}

bool store_is_locked_out(const struct store *store, int64_t since_ms)
{
    return writer_is_locked_out(store->writer, since_ms);
}

bool store_is_unavailable(enum store_result result)
{
    return result == STORE_FAILED || result == STORE_BUSY;
}

static struct database *borrow_reader(struct store *store)
{
    pthread_mutex_lock(&store->mutex);
    struct database *reader = store->idle_readers;
    if (reader)
        store->idle_readers = reader->next_idle;
    pthread_mutex_unlock(&store->mutex);
    if (reader)
        return reader;
    struct error error;
    reader = open_database(store, DATABASE_READER, &error);
    if (!reader)
        log_error(store->log, "database: %s", error.message);
    return reader;
}

static enum store_result read_reserved(struct store *store, store_operation *operation,
                                       void *context)
{
    struct database *reader = store->reserved_reader;
    store->reserved_reader = NULL;
    enum store_result result = database_finish(reader, operation(reader, context));
    store->reserved_reader = reader;
    return result;
}

static enum store_result read_borrowed(struct store *store, store_operation *operation,
                                       void *context)
{
    struct database *reader = borrow_reader(store);
    if (!reader)
        return STORE_FAILED;
    enum store_result result = database_finish(reader, operation(reader, context));
    pthread_mutex_lock(&store->mutex);
    reader->next_idle = store->idle_readers;
    store->idle_readers = reader;
    pthread_mutex_unlock(&store->mutex);
    return result;
}

typedef enum store_result read_function(struct store *store, store_operation *operation,
                                        void *context);

static enum store_result read_in_turn(sem_t *turns, read_function *read, struct store *store,
                                      store_operation *operation, void *context)
{
    int64_t until = clock_monotonic_ms() + DATABASE_BUSY_TIMEOUT_MS;
    const struct timespec limit = {until / 1000, until % 1000 * 1000000};
    while (sem_clockwait(turns, CLOCK_MONOTONIC, &limit) != 0) {
        if (errno == EINTR)
            continue;
        log_error(store->log, "database: every connection for reading is in use");
        return STORE_BUSY;
    }
    enum store_result result = read(store, operation, context);
    sem_post(turns);
    return result;
}

enum store_result store_read(struct store *store, store_operation *operation, void *context)
{
    assert_may_wait(store);
    if (pthread_equal(pthread_self(), store->reserver) && store->reserved_reader)
        return read_reserved(store, operation, context);
    if (store->is_remote)
        return read_in_turn(&store->remote_readers, read_borrowed, store, operation, context);
    return read_borrowed(store, operation, context);
}

enum store_result store_read_bulk(struct store *store, store_operation *operation, void *context)
{
    if (store->is_remote)
        return read_in_turn(&store->bulk_readers, store_read, store, operation, context);
    return store_read(store, operation, context);
}

enum store_result store_write(struct store *store, store_operation *operation, void *context)
{
    assert_may_wait(store);
    return writer_run(store->writer, operation, context);
}

enum store_result store_write_bulk(struct store *store, store_operation *operation, void *context)
{
    assert_may_wait(store);
    return writer_run_bulk(store->writer, operation, context);
}

struct write *store_write_begin(struct store *store, store_operation *operation, void *context,
                                struct arena *arena, struct waker waker)
{
    assert_may_wait(store);
    return writer_begin(store->writer, operation, context, arena, waker);
}

void store_write_later(struct store *store, store_operation *operation, void *context,
                       struct arena *arena)
{
    writer_queue(store->writer, operation, context, arena);
}

static void end_tracked_write(void *store)
{
    ((struct store *)store)->tracked_writes--;
}

void store_write_tracked(struct store *store, store_operation *operation, void *context,
                         struct arena *arena)
{
    store->tracked_writes++;
    arena_defer(arena, end_tracked_write, store);
    store_write_later(store, operation, context, arena);
}

enum store_result store_read_tracked(struct store *store, store_operation *operation, void *context)
{
    enum store_result result =
        store->tracked_writes ? store_write(store, operation, context) : STORE_BUSY;
    return store_is_unavailable(result) ? store_read(store, operation, context) : result;
}
