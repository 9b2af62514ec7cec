#include "mcp/backend/base/health.h"

#include "core/base/text.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LINE_BYTES 1024

struct health_record {
    struct link link;
    struct health_board *board;
    char *service;
    struct backend_health counts;
    bool failing;
    char *last_error;
    struct buffer recent_stderr;
    int64_t unmarked_launch_at; /* a launch that prints nothing gets no mark */
};

struct health_record *health_add(struct health_board *board, const char *service)
{
    struct health_record *record = memory_new(sizeof(*record));
    record->board = board;
    record->service = memory_string(service);
    pthread_mutex_lock(&board->lock);
    list_append(&board->records, &record->link);
    pthread_mutex_unlock(&board->lock);
    return record;
}

void health_remove(struct health_record *record)
{
    pthread_mutex_lock(&record->board->lock);
    list_remove(&record->link);
    pthread_mutex_unlock(&record->board->lock);
    buffer_free(&record->recent_stderr);
    free(record->last_error);
    free(record->service);
    free(record);
}

void health_note_instances(struct health_record *record, size_t running, size_t starting)
{
    pthread_mutex_lock(&record->board->lock);
    record->counts.running = running;
    record->counts.starting = starting;
    pthread_mutex_unlock(&record->board->lock);
}

void health_note_started(struct health_record *record)
{
    pthread_mutex_lock(&record->board->lock);
    record->failing = false;
    pthread_mutex_unlock(&record->board->lock);
}

void health_note_restart(struct health_record *record)
{
    pthread_mutex_lock(&record->board->lock);
    record->counts.restarts++;
    pthread_mutex_unlock(&record->board->lock);
}

void health_note_failure(struct health_record *record, const char *why, int64_t at)
{
    pthread_mutex_lock(&record->board->lock);
    free(record->last_error);
    record->last_error = memory_string(why);
    record->counts.last_error_at = at;
    record->counts.failures++;
    record->failing = true;
    pthread_mutex_unlock(&record->board->lock);
}

void health_note_launch(struct health_record *record, int64_t at)
{
    pthread_mutex_lock(&record->board->lock);
    record->unmarked_launch_at = at;
    pthread_mutex_unlock(&record->board->lock);
}

static void mark_launch(struct health_record *record)
{
    char text[64] = "";
    struct tm calendar = {0};
    gmtime_r(&(time_t){record->unmarked_launch_at}, &calendar);
    strftime(text, sizeof text, HEALTH_LAUNCH_MARK "%Y-%m-%d %H:%M:%S UTC ---\n", &calendar);
    buffer_append_text(&record->recent_stderr, text);
    record->unmarked_launch_at = 0;
}

/* ECMA-48 §5.4. `rest` follows "ESC [": parameters, and then one final byte. */
static struct slice after_control_sequence(struct slice rest)
{
    while (rest.length > 0 && rest.data[0] >= ' ' && rest.data[0] < '@')
        rest = slice_after(rest, 1);
    return slice_after(rest, 1);
}

/* Leaves out colours and cursor movements, and turns tabs into spaces. */
static void append_plain(struct buffer *out, struct slice line)
{
    while (line.length > 0) {
        size_t count = 0;
        while (count < line.length && !slice_contains(SLICE("\t\r\033"), line.data[count]))
            count++;
        text_append_visible(out, slice_first(line, count));
        line = slice_after(line, count);
        if (slice_starts_with(line, "\t"))
            buffer_append_text(out, "    ");
        else if (slice_starts_with(line, "\r") && line.length > 1)
            buffer_append_byte(out, '\n');
        line = slice_starts_with(line, "\033[") ? after_control_sequence(slice_after(line, 2))
                                                : slice_after(line, 1);
    }
}

static void note_output(struct health_record *record, const char *prefix, struct slice line)
{
    struct buffer *tail = &record->recent_stderr;
    pthread_mutex_lock(&record->board->lock);
    if (record->unmarked_launch_at)
        mark_launch(record);
    buffer_append_text(tail, prefix);
    append_plain(tail, slice_first(line, LINE_BYTES));
    buffer_append_byte(tail, '\n');
    if (tail->length > HEALTH_STDERR_BYTES) {
        const char *cut =
            memchr(tail->data + tail->length - HEALTH_STDERR_BYTES, '\n', HEALTH_STDERR_BYTES);
        buffer_drop_front(tail, (size_t)(cut - tail->data) + 1);
    }
    pthread_mutex_unlock(&record->board->lock);
}

void health_note_stderr(struct health_record *record, struct slice line)
{
    note_output(record, "", line);
}

void health_note_stdout(struct health_record *record, struct slice line)
{
    note_output(record, "stdout: ", line);
}

static enum backend_state state_of(const struct health_record *record)
{
    if (record->failing)
        return BACKEND_FAILING;
    if (record->counts.running > 0)
        return BACKEND_RUNNING;
    return record->counts.starting > 0 ? BACKEND_STARTING : BACKEND_IDLE;
}

bool health_read(struct health_board *board, struct arena *arena, const char *service,
                 struct backend_health *health)
{
    bool found = false;
    pthread_mutex_lock(&board->lock);
    LIST_EACH (link, &board->records) {
        const struct health_record *record = CONTAINER_OF(link, struct health_record, link);
        if (!text_equal(record->service, service))
            continue;
        *health = record->counts;
        health->state = state_of(record);
        health->last_error = arena_string(arena, record->last_error);
        health->recent_stderr = arena_text(arena, buffer_slice(&record->recent_stderr));
        found = true;
    }
    pthread_mutex_unlock(&board->lock);
    return found;
}
