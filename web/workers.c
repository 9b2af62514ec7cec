#include "web/workers.h"

#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define THREADS_MAX 64

/* Such a thread gets a third as much of a busy core as any other: it yields, but never starves. */
#define YIELDING_NICENESS 5

/* Room for jansson's 2048 levels of recursion. ThreadSanitizer keeps its own state there too. */
#ifdef __SANITIZE_THREAD__
#define STACK_BYTES ((size_t)2048 * 1024)
#else
#define STACK_BYTES ((size_t)512 * 1024)
#endif

enum priority {
    PRIORITY_NORMAL,
    PRIORITY_BATCH,    /* it interrupts no running thread, so on a busy core jobs run in bursts */
    PRIORITY_YIELDING, /* its work is long computation */
};

/*
 * Token workers do not wait for their tokens to be committed, but they do wait for revocations,
 * used assertions and the reads of a remote database.
 * With one write of a user at a time, no user has more than one in front of another's.
 */
static const struct lane_size {
    size_t threads;
    size_t threads_per_sender;
    size_t queue;
    enum priority priority;
} lane_sizes[LANE_LOOP] = {
    [LANE_TOKEN] = {32, 28, 1536, PRIORITY_BATCH},
    [LANE_PAGE] = {8, 6, 384, PRIORITY_NORMAL},
    [LANE_PASSWORD] = {2, 2, 96, PRIORITY_YIELDING},
    [LANE_OUTBOUND] = {THREADS_MAX, 48, 384, PRIORITY_NORMAL},
    [LANE_SERVICE] = {8, 1, 4096, PRIORITY_NORMAL},
    [LANE_READ] = {8, 4, 4096, PRIORITY_NORMAL},
    [LANE_SEARCH] = {8, 1, 4096, PRIORITY_YIELDING},
    [LANE_GATE] = {4, 2, 4096, PRIORITY_NORMAL},
    [LANE_EPOCH] = {1, 1, 1, PRIORITY_NORMAL},
    [LANE_FILES] = {3, 3, 3, PRIORITY_NORMAL},
    [LANE_PROOF] = {4, 2, 4096, PRIORITY_YIELDING},
    [LANE_UPSTREAM] = {THREADS_MAX, 16, 4096, PRIORITY_NORMAL},
};

/* Threads start as they are needed. All lanes share the mutex of their `workers`. */
struct lane_state {
    struct workers *workers;
    const struct lane_size *size;
    sem_t wake;
    struct fair_queue queue;
    pthread_t threads[THREADS_MAX];
    size_t thread_count;
    size_t idle_count;
    bool waking; /* a thread was woken or started, and has not yet run */
};

struct workers {
    pthread_mutex_t mutex;
    struct lane_state lanes[LANE_LOOP];
    struct list finished;
    uv_async_t async;
    size_t deferred; /* jobs whose work has returned, and that wait for their waker */
    pthread_cond_t none_deferred;
    bool stopping;
};

static void *run_lane(void *argument);

/* With the mutex held. */
static bool add_thread(struct lane_state *lane)
{
    if (lane->workers->stopping || lane->thread_count == lane->size->threads)
        return false;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    bool added = !pthread_create(&lane->threads[lane->thread_count], &attributes, run_lane, lane);
    pthread_attr_destroy(&attributes);
    lane->thread_count += added;
    return added;
}

/*
 * With the mutex held. Threads wake one another, one at a time, so that on a busy core one of
 * them gets through many jobs without a switch. A thread is added only if all others have a job.
 */
static void wake_one(struct lane_state *lane)
{
    if (lane->waking || !fair_queue_can_start(&lane->queue))
        return;
    lane->waking = lane->idle_count ? sem_post(&lane->wake) == 0 : add_thread(lane);
}

/* With the mutex held, which it releases while it wakes the loop, since the loop will want it. */
static void hand_back(struct workers *workers, struct job *job)
{
    list_append(&workers->finished, &job->link);
    if (workers->finished.count > 1)
        return;
    pthread_mutex_unlock(&workers->mutex);
    uv_async_send(&workers->async);
    pthread_mutex_lock(&workers->mutex);
}

static void end_deferral(void *context)
{
    struct job *job = context;
    struct workers *workers = job->workers;
    pthread_mutex_lock(&workers->mutex);
    job->is_deferred = false;
    if (!job->is_working) {
        hand_back(workers, job);
        if (--workers->deferred == 0)
            pthread_cond_signal(&workers->none_deferred);
    }
    pthread_mutex_unlock(&workers->mutex);
}

struct waker workers_defer(struct job *job)
{
    assert(job->is_working && !job->is_deferred);
    job->is_deferred = true;
    return (struct waker){end_deferral, job};
}

/* With the mutex held. NULL once the lane is stopping and has nothing for this thread. */
static struct job *next_job(struct lane_state *lane, struct backlog **backlog)
{
    lane->idle_count++;
    while (!fair_queue_can_start(&lane->queue) && !lane->workers->stopping) {
        pthread_mutex_unlock(&lane->workers->mutex);
        while (sem_wait(&lane->wake) != 0)
            continue;
        pthread_mutex_lock(&lane->workers->mutex);
        lane->waking = false;
    }
    lane->idle_count--;
    struct link *link = fair_queue_start(&lane->queue, backlog);
    wake_one(lane);
    return link ? CONTAINER_OF(link, struct job, link) : NULL;
}

/* A thread inherits its starter's niceness, which may be raised already. */
static void set_priority(enum priority priority)
{
    int niceness = getpriority(PRIO_PROCESS, (id_t)getpid());
    if (priority == PRIORITY_YIELDING)
        setpriority(PRIO_PROCESS, (id_t)gettid(), niceness + YIELDING_NICENESS);
    if (priority == PRIORITY_BATCH)
        pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
}

static void *run_lane(void *argument)
{
    struct lane_state *lane = argument;
    struct workers *workers = lane->workers;
    set_priority(lane->size->priority);

    pthread_mutex_lock(&workers->mutex);
    lane->waking = false;
    struct backlog *backlog = NULL;
    for (struct job *job; (job = next_job(lane, &backlog));) {
        job->is_working = true;
        pthread_mutex_unlock(&workers->mutex);
        job->work(job);
        pthread_mutex_lock(&workers->mutex);
        job->is_working = false;
        fair_queue_finish(&lane->queue, backlog);
        if (job->is_deferred)
            workers->deferred++;
        else
            hand_back(workers, job);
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
    pthread_cond_init(&workers->none_deferred, NULL);
    for (size_t i = 0; i < COUNT_OF(workers->lanes); i++) {
        workers->lanes[i].workers = workers;
        workers->lanes[i].size = &lane_sizes[i];
        workers->lanes[i].queue.capacity = lane_sizes[i].queue;
        workers->lanes[i].queue.running_max = lane_sizes[i].threads_per_sender;
        sem_init(&workers->lanes[i].wake, 0, 0);
    }
    uv_async_init(loop, &workers->async, deliver_finished);
    workers->async.data = workers;
    return workers;
}

/* With the mutex held. A job that gives way is handed back as displaced. */
static bool enqueue(struct lane_state *lane, struct job *job)
{
    job->displaced = false;
    job->workers = lane->workers;
    struct link *loser = fair_queue_add(&lane->queue, job->sender, &job->link);
    if (loser == &job->link)
        return false;
    if (loser) {
        struct job *displaced = CONTAINER_OF(loser, struct job, link);
        displaced->displaced = true;
        hand_back(lane->workers, displaced);
    }
    return true;
}

bool workers_submit(struct workers *workers, enum lane which, struct job *job)
{
    assert(which < LANE_LOOP);
    struct lane_state *lane = &workers->lanes[which];
    pthread_mutex_lock(&workers->mutex);
    if (lane->thread_count == 0)
        lane->waking = add_thread(lane);
    bool accepted = !workers->stopping && lane->thread_count > 0 && enqueue(lane, job);
    wake_one(lane);
    pthread_mutex_unlock(&workers->mutex);
    return accepted;
}

size_t workers_waiting(struct workers *workers, enum lane which)
{
    pthread_mutex_lock(&workers->mutex);
    size_t waiting = workers->lanes[which].queue.waiting;
    pthread_mutex_unlock(&workers->mutex);
    return waiting;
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
    pthread_mutex_lock(&workers->mutex);
    while (workers->deferred)
        pthread_cond_wait(&workers->none_deferred, &workers->mutex);
    pthread_mutex_unlock(&workers->mutex);
    deliver_finished(&workers->async);
}

static void release(uv_handle_t *handle)
{
    struct workers *workers = handle->data;
    for (size_t i = 0; i < COUNT_OF(workers->lanes); i++)
        sem_destroy(&workers->lanes[i].wake);
    pthread_cond_destroy(&workers->none_deferred);
    pthread_mutex_destroy(&workers->mutex);
    free(workers);
}

void workers_free(struct workers *workers)
{
    assert(workers->stopping && workers->finished.count == 0);
    uv_close((uv_handle_t *)&workers->async, release);
}
