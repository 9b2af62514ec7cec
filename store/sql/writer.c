/*
 * Group commit. The thread takes the write lock, then runs every waiting operation in one
 * transaction (group.c). Callers hear their results after the commit, so one fsync makes the whole
 * group durable.
 *
 * Operations run in the order of their arrival. Queued ones, which nobody waits for, linger for a
 * moment to share a commit. While another process holds the lock or the database is away, waiting
 * callers are told STORE_BUSY after DATABASE_BUSY_TIMEOUT_MS, and queued operations stay queued.
 *
 * Bulk operations wait in a list of their own. A group holds only as many of them as start within
 * BULK_GROUP_MS, and no other operation that a caller waits for. The two kinds of group take turns,
 * and after a bulk group that kept a caller waiting, the others have the writer for as long again.
 */
#include "store/sql/writer.h"

#include "core/base/memory.h"
#include "store/sql/group.h"

#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#define BULK_GROUP_MS 5
#define BULK_PAUSE_MAX_MS 1000
#define LINGER_MS 50
#define LINGERING_MAX 1000 /* more would cost memory, and hold the core for longer */
#define QUEUED_MAX 50000
#define REQUEUES_MAX 3

/* Past this many, writer_begin() waits. That bounds what a write can have in front of it. */
#define AWAITED_MAX 128

struct writer {
    struct database *database;
    bool ran_bulk; /* in the last group */
    int64_t bulk_paused_until;
    _Atomic int64_t gave_up_at; /* when callers were last told STORE_BUSY */
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    struct list pending;
    struct list bulk;
    atomic_size_t awaited; /* how many of `pending` have a caller waiting */
    size_t dropped;        /* queued operations refused since that was last logged */
    bool stopping;
};

/* False once the writer is stopping and nothing is left. */
static bool wait_for_work(struct writer *writer)
{
    pthread_mutex_lock(&writer->mutex);
    while (!writer->pending.count && !writer->bulk.count && !writer->stopping)
        pthread_cond_wait(&writer->wake, &writer->mutex);
    int64_t lingers_until = clock_monotonic_ms() + LINGER_MS;
    while (!writer->awaited && !writer->stopping && writer->pending.count < LINGERING_MAX) {
        int64_t until = writer->bulk.count ? writer->bulk_paused_until : lingers_until;
        if (clock_monotonic_ms() >= until)
            break;
        const struct timespec limit = {until / 1000, until % 1000 * 1000000};
        pthread_cond_clockwait(&writer->wake, &writer->mutex, CLOCK_MONOTONIC, &limit);
    }
    bool any = writer->pending.count > 0 || writer->bulk.count > 0;
    pthread_mutex_unlock(&writer->mutex);
    return any;
}

/* With the mutex held. Moves all operations, or only those that have waited long enough. */
static void take_from(struct writer *writer, struct list *from, struct list *group,
                      bool only_overdue)
{
    int64_t now = clock_monotonic_ms();
    LIST_EACH (link, from) {
        const struct write *write = CONTAINER_OF(link, struct write, link);
        if (only_overdue && !(write->awaited ? now >= write->deadline : writer->stopping))
            continue;
        writer->awaited -= from == &writer->pending && write->awaited;
        list_remove(link);
        list_append(group, link);
    }
}

/* With the mutex held. */
static bool is_bulk_next(const struct writer *writer)
{
    return writer->bulk.count > 0 && !(writer->ran_bulk && writer->awaited) &&
           (writer->stopping || clock_monotonic_ms() >= writer->bulk_paused_until);
}

static void pause_bulk_if_others_waited(struct writer *writer, int64_t started)
{
    int64_t now = clock_monotonic_ms();
    int64_t pause = now - started < BULK_PAUSE_MAX_MS ? now - started : BULK_PAUSE_MAX_MS;
    pthread_mutex_lock(&writer->mutex);
    if (writer->awaited)
        writer->bulk_paused_until = now + pause;
    pthread_mutex_unlock(&writer->mutex);
}

/* Fills `group` with what is to run or, if the transaction could not begin, to fail. */
static void take_group(struct writer *writer, struct list *group, enum store_result begun)
{
    pthread_mutex_lock(&writer->mutex);
    writer->ran_bulk = begun == STORE_OK && is_bulk_next(writer);
    if (!writer->ran_bulk || !writer->awaited)
        take_from(writer, &writer->pending, group, begun == STORE_BUSY);
    if (writer->ran_bulk)
        list_append(group, list_shift(&writer->bulk));
    else if (begun != STORE_OK)
        take_from(writer, &writer->bulk, group, begun == STORE_BUSY);
    size_t dropped = writer->dropped;
    writer->dropped = 0;
    pthread_mutex_unlock(&writer->mutex);
    if (dropped)
        log_error(writer->database->log, "database: too far behind; %zu audit writes were dropped",
                  dropped);
}

/* Lets short bulk operations share the commit. False if the transaction is lost. */
static bool run_more_bulk(struct writer *writer, struct list *group, int64_t until)
{
    while (writer->ran_bulk && clock_monotonic_ms() < until) {
        pthread_mutex_lock(&writer->mutex);
        struct link *link = writer->awaited ? NULL : list_shift(&writer->bulk);
        pthread_mutex_unlock(&writer->mutex);
        if (!link)
            break;
        list_append(group, link);
        if (!group_run(writer->database, link))
            return false;
    }
    return true;
}

static enum store_result commit_group(struct writer *writer, struct list *group)
{
    struct database *database = writer->database;
    int64_t until = clock_monotonic_ms() + BULK_GROUP_MS;
    bool is_intact = group_run(database, group->first) && run_more_bulk(writer, group, until);
    return is_intact ? group_commit(database) : group_abandon(database);
}

/*
 * After a transaction was lost, as a rule with its connection. If its commit took place unknown to
 * us, an audit row is written twice, which is better than never. The bound is for an operation that
 * is itself the cause.
 */
static void requeue(struct writer *writer, struct list *group)
{
    pthread_mutex_lock(&writer->mutex);
    size_t later = writer->pending.count;
    LIST_EACH (link, group) {
        struct write *write = CONTAINER_OF(link, struct write, link);
        if (!write->awaited && write->requeues++ < REQUEUES_MAX) {
            list_remove(link);
            list_append(&writer->pending, link);
        }
    }
    while (later-- > 0)
        list_append(&writer->pending, list_shift(&writer->pending));
    pthread_mutex_unlock(&writer->mutex);
}

/* Nobody waits for a queued write, so only the log can tell of its failure. */
static void complete_group(const struct writer *writer, struct list *group,
                           enum store_result result)
{
    size_t lost = 0;
    for (struct link *link; (link = list_shift(group));) {
        struct write *write = CONTAINER_OF(link, struct write, link);
        if (result != STORE_OK)
            write->result = result;
        lost += !write->awaited && store_is_unavailable(write->result);
        write->waker.wake(write->waker.context);
    }
    if (lost)
        log_error(writer->database->log, "database: %zu audit writes were lost", lost);
}

static void *run(void *argument)
{
    struct writer *writer = argument;
    /*
     * With SCHED_BATCH on a busy core, the writer lets the workers finish their turns, which makes
     * groups larger.
     */
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    while (wait_for_work(writer)) {
        struct list group = {0};
        enum store_result result = group_begin(writer->database);
        int64_t started = clock_monotonic_ms();
        take_group(writer, &group, result);
        if (result == STORE_OK)
            result = commit_group(writer, &group);
        else if (result == STORE_BUSY && group.count)
            log_error(writer->database->log, "database: %s", writer->database->reason.message);
        if (result == STORE_BUSY && group.count)
            writer->gave_up_at = started;
        if (writer->ran_bulk)
            pause_bulk_if_others_waited(writer, started);
        if (result == STORE_FAILED && sql_is_postgres(writer->database))
            requeue(writer, &group);
        complete_group(writer, &group, result);
    }
    return NULL;
}

/* The thread blocks all signals but faults, or it would receive those that a caller blocks. */
static void start_thread(struct writer *writer)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked;
    sigset_t usual;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &usual);
    if (pthread_create(&writer->thread, NULL, run, writer) != 0)
        memory_check(NULL);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

struct writer *writer_start(struct database *database)
{
    struct writer *writer = memory_new(sizeof *writer);
    writer->database = database;
    pthread_mutex_init(&writer->mutex, NULL);
    pthread_cond_init(&writer->wake, NULL);
    start_thread(writer);
    return writer;
}

void writer_stop(struct writer *writer)
{
    pthread_mutex_lock(&writer->mutex);
    writer->stopping = true;
    pthread_cond_signal(&writer->wake);
    pthread_mutex_unlock(&writer->mutex);
    pthread_join(writer->thread, NULL);
    assert(writer->pending.count == 0 && writer->bulk.count == 0 && writer->awaited == 0);
    database_close(writer->database);
    pthread_cond_destroy(&writer->wake);
    pthread_mutex_destroy(&writer->mutex);
    free(writer);
}

bool writer_is_locked_out(const struct writer *writer, int64_t since_ms)
{
    return writer->gave_up_at >= since_ms + DATABASE_BUSY_TIMEOUT_MS;
}

/* An operation may not start a write that it waits for: the writer would wait for itself. */
static void submit(struct writer *writer, struct list *list, struct write *write)
{
    assert(!pthread_equal(pthread_self(), writer->thread));
    write->awaited = true;
    write->deadline = clock_monotonic_ms() + DATABASE_BUSY_TIMEOUT_MS;
    pthread_mutex_lock(&writer->mutex);
    assert(!writer->stopping);
    list_append(list, &write->link);
    writer->awaited += list == &writer->pending;
    pthread_mutex_unlock(&writer->mutex);
    pthread_cond_signal(&writer->wake);
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

static enum store_result submit_and_wait(struct writer *writer, struct list *list,
                                         struct write *write)
{
    sem_t finished;
    sem_init(&finished, 0, 0);
    write->waker = (struct waker){post, &finished};
    submit(writer, list, write);
    while (sem_wait(&finished) != 0)
        continue;
    sem_destroy(&finished);
    write->waker = (struct waker){0};
    return write->result;
}

enum store_result writer_run(struct writer *writer, store_operation *operation, void *context)
{
    struct write write = {.operation = operation, .context = context};
    return submit_and_wait(writer, &writer->pending, &write);
}

enum store_result writer_run_bulk(struct writer *writer, store_operation *operation, void *context)
{
    struct write write = {.operation = operation, .context = context};
    return submit_and_wait(writer, &writer->bulk, &write);
}

struct write *writer_begin(struct writer *writer, store_operation *operation, void *context,
                           struct arena *arena, struct waker waker)
{
    struct write *write = arena_new(arena, sizeof *write);
    *write = (struct write){.operation = operation, .context = context, .waker = waker};
    write->repeatable = true;
    if (writer->awaited < AWAITED_MAX) {
        submit(writer, &writer->pending, write);
    } else {
        submit_and_wait(writer, &writer->pending, write);
        waker.wake(waker.context);
    }
    return write;
}

enum store_result store_write_result(const struct write *write)
{
    return write->result;
}

struct queued_write {
    struct write write;
    struct arena arena; /* holds the context and this structure */
};

static void free_queued(void *queued)
{
    arena_free(&((struct queued_write *)queued)->arena);
}

void writer_queue(struct writer *writer, store_operation *operation, void *context,
                  struct arena *arena)
{
    struct queued_write *queued = arena_new(arena, sizeof *queued);
    queued->write = (struct write){.operation = operation, .context = context, .repeatable = true};
    queued->write.waker = (struct waker){free_queued, queued};
    queued->arena = *arena;
    *arena = (struct arena){0};

    pthread_mutex_lock(&writer->mutex);
    assert(!writer->stopping);
    bool wakes = writer->pending.count == 0 || writer->pending.count + 1 == LINGERING_MAX;
    bool accepted = writer->pending.count < QUEUED_MAX;
    if (accepted)
        list_append(&writer->pending, &queued->write.link);
    else
        writer->dropped++;
    pthread_mutex_unlock(&writer->mutex);
    if (!accepted)
        free_queued(queued);
    else if (wakes)
        pthread_cond_signal(&writer->wake);
}
