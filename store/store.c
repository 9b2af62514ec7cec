#include "store/store.h"

#include "core/base/file.h"
#include "core/base/memory.h"
#include "store/audit/tally.h"
#include "store/migrate.h"
#include "store/sqlite/writer.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>

struct store {
    char *path;
    const struct clock *clock;
    const struct log *log;
    struct writer *writer;
    struct tallies *tallies;
    atomic_size_t tracked_writes; /* that are queued or being committed */
    pthread_t opener;
    struct database *reserved_reader; /* the opener's alone; NULL while it reads */
    pthread_mutex_t mutex;
    struct database *idle_readers; /* grows to the number of threads that read at once */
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

static struct writer *start_writer(const struct store *store, struct error *error)
{
    struct database *database =
        database_open(store->path, DATABASE_WRITER, store->clock, store->log, error);
    if (database && database_migrate(database, store->path, error)) {
        database->time_recorded_at = clock_steady_seconds(store->clock);
        return writer_start(database);
    }
    database_close(database);
    return NULL;
}

struct store *store_open(const char *directory, const struct clock *clock, const struct log *log,
                         struct error *error)
{
    /* Counting allocations takes a lock on each. Once SQLite has started this does nothing. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    struct buffer path = {0};
    buffer_append_text(&path, directory);
    buffer_append_text(&path, "/postern.db");
    struct store *store = memory_new(sizeof *store);
    *store =
        (struct store){.path = path.data, .clock = clock, .log = log, .opener = pthread_self()};
    store->tallies = tallies_new(clock);
    pthread_mutex_init(&store->mutex, NULL);

    if (prepare_files(directory, store->path, error) &&
        (store->writer = start_writer(store, error)) &&
        (store->reserved_reader = database_open(store->path, DATABASE_READER, clock, log, error)))
        return store;
    store_close(store);
    return NULL;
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
    free(store->path);
    free(store);
}

struct tallies *store_tallies(struct store *store)
{
    return store->tallies;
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
    reader = database_open(store->path, DATABASE_READER, store->clock, store->log, &error);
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

enum store_result store_read(struct store *store, store_operation *operation, void *context)
{
    if (pthread_equal(pthread_self(), store->opener) && store->reserved_reader)
        return read_reserved(store, operation, context);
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

enum store_result store_write(struct store *store, store_operation *operation, void *context)
{
    return writer_run(store->writer, operation, context);
}

enum store_result store_write_bulk(struct store *store, store_operation *operation, void *context)
{
    return writer_run_bulk(store->writer, operation, context);
}

struct write *store_write_begin(struct store *store, store_operation *operation, void *context,
                                struct arena *arena)
{
    return writer_begin(store->writer, operation, context, arena);
}

enum store_result store_write_await(struct write *write)
{
    return writer_await(write);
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
