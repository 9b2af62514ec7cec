#include "web/workers.h"

#include "core/base/text.h"

#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define THREADS_MAX 64
#define RESERVE_SHARES 16
#define LOWEST_PRIORITY 19

/* Room for jansson's 2048 levels of recursion. ThreadSanitizer keeps its own state there too. */
#ifdef __SANITIZE_THREAD__
#define STACK_BYTES ((size_t)2048 * 1024)
#else
#define STACK_BYTES ((size_t)512 * 1024)
#endif

/*
 * Token workers mostly wait for one shared commit, so more of them make that commit cheaper.
 * Jobs come nearly in the order of their commits, so one thread can wait for many in turn.
 */
static const struct lane_size {
    size_t threads;
    size_t queue; /* and as much again in its reserve */
} lane_sizes[LANE_LOOP] = {
    [LANE_TOKEN] = {32, 1024},  [LANE_PAGE] = {8, 256},
    [LANE_PASSWORD] = {2, 64},  [LANE_OUTBOUND] = {THREADS_MAX, 256},
    [LANE_SERVICE] = {8, 4096}, [LANE_READ] = {8, 4096},
    [LANE_COMMIT] = {1, 256},
};

/* Threads start as they are needed. All lanes share the mutex of their `workers`. */
struct lane_state {
    struct workers *workers;
    sem_t wake;
    struct list queue;
    struct list reserve;
    bool reserve_is_next;
    pthread_t threads[THREADS_MAX];
    size_t thread_count;
    size_t idle_count;
    bool waking; /* `wake` was posted, and the thread that it wakes has not yet run */
};

struct workers {
    pthread_mutex_t mutex;
    struct lane_state lanes[LANE_LOOP];
    struct list finished;
    uv_async_t async;
    bool stopping;
};

static bool has_jobs(const struct lane_state *lane)
{
    return lane->queue.count || lane->reserve.count;
}

/*
 * With the mutex held. Threads wake one another, one at a time, so that on a busy core one of
 * them gets through many jobs without a switch.
 */
static void wake_one(struct lane_state *lane)
{
    if (lane->waking || !lane->idle_count || !has_jobs(lane))
        return;
    lane->waking = true;
    sem_post(&lane->wake);
}

/* With the mutex held. NULL once the lane is stopping and empty. */
static struct job *next_job(struct lane_state *lane)
{
    lane->idle_count++;
    while (!has_jobs(lane) && !lane->workers->stopping) {
        pthread_mutex_unlock(&lane->workers->mutex);
        while (sem_wait(&lane->wake) != 0)
            continue;
        pthread_mutex_lock(&lane->workers->mutex);
        lane->waking = false;
    }
    lane->idle_count--;
    bool from_reserve = lane->reserve.count && (lane->reserve_is_next || !lane->queue.count);
    lane->reserve_is_next = !from_reserve;
    struct link *link = list_shift(from_reserve ? &lane->reserve : &lane->queue);
    wake_one(lane);
    return link ? CONTAINER_OF(link, struct job, link) : NULL;
}

/* False if the job has moved on. When too many wait for a commit, this thread waits as well. */
static bool run_job(struct workers *workers, struct job *job)
{
    job->work(job);
    if (!job->continuation)
        return true;
    job->work = job->continuation;
    job->continuation = NULL;
    if (workers_submit(workers, LANE_COMMIT, job))
        return false;
    job->work(job);
    return true;
}

static void *run_lane(void *argument)
{
    struct lane_state *lane = argument;
    struct workers *workers = lane->workers;
    /* Anyone can ask for a password hash, so it gets only the time that nothing else wants. */
    if (lane == &workers->lanes[LANE_PASSWORD])
        setpriority(PRIO_PROCESS, (id_t)gettid(), LOWEST_PRIORITY);

    pthread_mutex_lock(&workers->mutex);
    for (struct job *job; (job = next_job(lane));) {
        pthread_mutex_unlock(&workers->mutex);
        bool is_finished = run_job(workers, job);
        pthread_mutex_lock(&workers->mutex);
        if (is_finished) {
            list_append(&workers->finished, &job->link);
            uv_async_send(&workers->async);
        }
    }
    pthread_mutex_unlock(&workers->mutex);
    return NULL;
}

static void deliver_finished(uv_async_t *async)
{
    struct workers *workers = async->data;
    for (;;) {
        pthread_mutex_lock(&workers->mutex);
        struct link *link = list_shift(&workers->finished);
        pthread_mutex_unlock(&workers->mutex);
        if (!link)
            return;
        struct job *job = CONTAINER_OF(link, struct job, link);
        job->done(job);
    }
}

struct workers *workers_start(uv_loop_t *loop)
{
    struct workers *workers = memory_new(sizeof *workers);
    pthread_mutex_init(&workers->mutex, NULL);
    for (size_t i = 0; i < COUNT_OF(workers->lanes); i++) {
        workers->lanes[i].workers = workers;
        sem_init(&workers->lanes[i].wake, 0, 0);
    }
    uv_async_init(loop, &workers->async, deliver_finished);
    workers->async.data = workers;
    return workers;
}

static void add_thread(struct lane_state *lane)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&lane->threads[lane->thread_count], &attributes, run_lane, lane) == 0)
        lane->thread_count++;
    pthread_attr_destroy(&attributes);
}

bool workers_submit(struct workers *workers, enum lane which, struct job *job)
{
    assert(which < LANE_LOOP);
    struct lane_state *lane = &workers->lanes[which];
    const struct lane_size *size = &lane_sizes[which];
    pthread_mutex_lock(&workers->mutex);
    bool has_room = !workers->stopping && lane->queue.count < size->queue;
    if (has_room && lane->idle_count <= lane->queue.count && lane->thread_count < size->threads)
        add_thread(lane);
    bool accepted = has_room && lane->thread_count > 0;
    if (accepted)
        list_append(&lane->queue, &job->link);
    wake_one(lane);
    pthread_mutex_unlock(&workers->mutex);
    return accepted;
}

static size_t count_in_reserve(const struct lane_state *lane, const char *sender)
{
    size_t count = 0;
    LIST_EACH (link, &lane->reserve)
        count += text_equal(CONTAINER_OF(link, struct job, link)->sender, sender);
    return count;
}

bool workers_submit_to_reserve(struct workers *workers, enum lane which, struct job *job,
                               const char *sender, bool authenticated)
{
    assert(which < LANE_LOOP && sender);
    struct lane_state *lane = &workers->lanes[which];
    size_t size = lane_sizes[which].queue;
    job->sender = sender;
    pthread_mutex_lock(&workers->mutex);
    bool accepted = !workers->stopping && lane->thread_count > 0 &&
                    lane->reserve.count < (authenticated ? size : size / 2) &&
                    count_in_reserve(lane, sender) < size / RESERVE_SHARES;
    if (accepted)
        list_append(&lane->reserve, &job->link);
    wake_one(lane);
    pthread_mutex_unlock(&workers->mutex);
    return accepted;
}

void workers_stop(struct workers *workers)
{
    pthread_mutex_lock(&workers->mutex);
    workers->stopping = true;
    pthread_mutex_unlock(&workers->mutex);
    for (size_t i = 0; i < COUNT_OF(workers->lanes); i++) {
        struct lane_state *lane = &workers->lanes[i];
        for (size_t k = 0; k < lane->thread_count; k++)
            sem_post(&lane->wake);
        while (lane->thread_count)
            pthread_join(lane->threads[--lane->thread_count], NULL);
    }
    deliver_finished(&workers->async);
}

static void release(uv_handle_t *handle)
{
    struct workers *workers = handle->data;
    for (size_t i = 0; i < COUNT_OF(workers->lanes); i++)
        sem_destroy(&workers->lanes[i].wake);
    pthread_mutex_destroy(&workers->mutex);
    free(workers);
}

void workers_free(struct workers *workers)
{
    assert(workers->stopping && workers->finished.count == 0);
    uv_close((uv_handle_t *)&workers->async, release);
}
