#include "core/base/log_queue.h"

#include "core/base/buffer.h"
#include "core/base/clock.h"
#include "core/base/file.h"
#include "core/base/memory.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* This much may wait, while the thread writes as much again. */
#define WAITING_BYTES ((size_t)1024 * 1024)
#define PATIENCE_MS 2000

struct log_queue {
    log_gap_writer *write_gap;
    bool json;
    pthread_t thread;
    _Atomic int64_t progress_at; /* when the thread last began to write a line */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct buffer waiting;
    size_t dropped; /* lines that came after those in `waiting` */
    bool writing;
    bool stopping;
};

/* One write for each line, so that other writers to the same pipe cannot split it. */
static void write_lines(struct log_queue *queue, struct slice rest)
{
    while (rest.length > 0) {
        const char *end = memchr(rest.data, '\n', rest.length);
        size_t length = (size_t)(end - rest.data) + 1;
        queue->progress_at = clock_monotonic_ms();
        file_write_all(STDERR_FILENO, slice_first(rest, length));
        rest = slice_after(rest, length);
    }
}

static void *run(void *argument)
{
    struct log_queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    while (!queue->stopping) {
        if (queue->waiting.length == 0) {
            pthread_cond_wait(&queue->changed, &queue->lock);
            continue;
        }
        struct buffer lines = buffer_take(&queue->waiting);
        if (queue->dropped > 0)
            queue->write_gap(&lines, queue->json, queue->dropped);
        queue->dropped = 0;
        queue->writing = true;
        pthread_mutex_unlock(&queue->lock);
        write_lines(queue, buffer_slice(&lines));
        buffer_free(&lines);
        pthread_mutex_lock(&queue->lock);
        queue->writing = false;
        pthread_cond_broadcast(&queue->changed);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

struct log_queue *log_queue_start(log_gap_writer *write_gap, bool json)
{
    struct log_queue *queue = memory_new(sizeof *queue);
    queue->write_gap = write_gap;
    queue->json = json;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    /* A reader that has left must fail the write, not the process. */
    signal(SIGPIPE, SIG_IGN);
    if (pthread_create(&queue->thread, NULL, run, queue) != 0)
        memory_check(NULL);
    return queue;
}

void log_queue_add(struct log_queue *queue, struct slice line)
{
    pthread_mutex_lock(&queue->lock);
    if (queue->dropped > 0 || queue->waiting.length + line.length > WAITING_BYTES)
        queue->dropped++;
    else
        buffer_append(&queue->waiting, line);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

static bool has_lines(const struct log_queue *queue)
{
    return queue->writing || queue->waiting.length > 0;
}

bool log_queue_flush(struct log_queue *queue)
{
    queue->progress_at = clock_monotonic_ms();
    pthread_mutex_lock(&queue->lock);
    while (has_lines(queue) && clock_monotonic_ms() < queue->progress_at + PATIENCE_MS) {
        int64_t until = queue->progress_at + PATIENCE_MS;
        pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC,
                               &(struct timespec){until / 1000, until % 1000 * 1000000});
    }
    bool flushed = !has_lines(queue);
    pthread_mutex_unlock(&queue->lock);
    return flushed;
}

void log_queue_stop(struct log_queue *queue)
{
    /* A thread that is stuck in a write keeps the queue until the process ends. */
    if (!log_queue_flush(queue))
        return;
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->thread, NULL);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}
