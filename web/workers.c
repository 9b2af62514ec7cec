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

/*
 * Token workers mostly wait for one shared commit, so more of them make that commit cheaper.
 * Jobs come nearly in the order of their commits, so one thread can wait for many in turn.
 * With one write of a user at a time, no user has more than one in front of another's.
 */
static const struct lane_size {
    size_t threads;
    size_t threads_per_sender;
    size_t queue;
    bool yields; /* its work is long computation */
} lane_sizes[LANE_LOOP] = {
    [LANE_TOKEN] = {32, 28, 1536, false},
    [LANE_PAGE] = {8, 6, 384, false},
    [LANE_PASSWORD] = {2, 2, 96, true},
    [LANE_OUTBOUND] = {THREADS_MAX, 48, 384, false},
    [LANE_SERVICE] = {8, 1, 4096, false},
    [LANE_READ] = {8, 4, 4096, false},
    [LANE_SEARCH] = {8, 1, 4096, true},
    [LANE_GATE] = {4, 2, 4096, false},
    [LANE_EPOCH] = {1, 1, 1, false},
    [LANE_FILES] = {3, 3, 3, false},
    [LANE_PROOF] = {4, 2, 4096, true},
    [LANE_COMMIT] = {1, 1, 256, false},
    [LANE_UPSTREAM] = {THREADS_MAX, 16, 4096, false},
};

/* Threads start as they are needed. All lanes share the mutex of their `workers`. */
struct lane_state {
    struct workers *workers;
    sem_t wake;
    struct fair_queue queue;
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

/*
 * With the mutex held. Threads wake one another, one at a time, so that on a busy core one of
 * them gets through many jobs without a switch.
 */
static void wake_one(struct lane_state *lane)
{
    if (lane->waking || !lane->idle_count || !fair_queue_can_start(&lane->queue))
        return;
    lane->waking = true;
    sem_post(&lane->wake);
}

/* With the mutex held. */
static void hand_back(struct workers *workers, struct job *job)
{
    list_append(&workers->finished, &job->link);
    uv_async_send(&workers->async);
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

/* False if the job has moved on. When too many wait for a commit, this thread waits as well. */
static bool run_job(struct workers *workers, struct job *job)
{
    job->work(job);
    if (!job->continuation)
        return true;
    job->work = job->continuation;
    job->continuation = NULL;
    job->sender =
        (struct sender){0}; /* so that continuations keep their order and never give way */
    if (workers_submit(workers, LANE_COMMIT, job))
        return false;
    job->work(job);
    return true;
}

static void *run_lane(void *argument)
{
    struct lane_state *lane = argument;
    struct workers *workers = lane->workers;
    if (lane_sizes[lane - workers->lanes].yields)
        setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, 0) + YIELDING_NICENESS);

    pthread_mutex_lock(&workers->mutex);
    struct backlog *backlog = NULL;
    for (struct job *job; (job = next_job(lane, &backlog));) {
        pthread_mutex_unlock(&workers->mutex);
        bool is_finished = run_job(workers, job);
        pthread_mutex_lock(&workers->mutex);
        fair_queue_finish(&lane->queue, backlog);
        if (is_finished)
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
    for (size_t i = 0; i < COUNT_OF(workers->lanes); i++) {
        workers->lanes[i].workers = workers;
        workers->lanes[i].queue.capacity = lane_sizes[i].queue;
        workers->lanes[i].queue.running_max = lane_sizes[i].threads_per_sender;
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

/* With the mutex held. A job that gives way is handed back as displaced. */
static bool enqueue(struct lane_state *lane, struct job *job)
{
    job->displaced = false;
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
    if (!workers->stopping && lane->thread_count == 0)
        add_thread(lane);
    bool accepted = !workers->stopping && lane->thread_count > 0 && enqueue(lane, job);
    if (accepted && lane->thread_count < lane->queue.demand &&
        lane->thread_count < lane_sizes[which].threads)
        add_thread(lane);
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
