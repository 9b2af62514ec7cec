/* How each service's backend is doing. The loop writes it, and any thread may read it. */
#pragma once

#include "core/base/arena.h"
#include "core/base/list.h"

#include <pthread.h>

#define HEALTH_STDERR_BYTES 8192
#define HEALTH_LAUNCH_MARK "--- launched "

enum backend_state {
    BACKEND_IDLE, /* nothing runs, and nothing is known to be wrong */
    BACKEND_STARTING,
    BACKEND_RUNNING,
    BACKEND_FAILING, /* nothing has started since the last failure */
};

struct backend_health {
    enum backend_state state;
    size_t running;   /* children or upstream sessions that are ready for calls */
    size_t starting;  /* and those that are not yet */
    int64_t restarts; /* launches that followed a failure */
    int64_t failures;
    const char *last_error; /* NULL if there was none */
    int64_t last_error_at;  /* Unix seconds */
    /*
     * The last lines of its children's stderr, and those of stdout that were no message, as plain
     * text. Each launch's begin after HEALTH_LAUNCH_MARK and a time. Any user's data may be in
     * them.
     */
    const char *recent_stderr;
};

struct health_board {
    pthread_mutex_t lock;
    struct list records;
};

struct health_record;

struct health_record *health_add(struct health_board *board, const char *service);
void health_remove(struct health_record *record);

void health_note_instances(struct health_record *record, size_t running, size_t starting);
void health_note_started(struct health_record *record);
void health_note_restart(struct health_record *record);
void health_note_failure(struct health_record *record, const char *why, int64_t at);
void health_note_launch(struct health_record *record, int64_t at);
void health_note_stderr(struct health_record *record, struct slice line);
void health_note_stdout(struct health_record *record, struct slice line);

bool health_read(struct health_board *board, struct arena *arena, const char *service,
                 struct backend_health *health);
