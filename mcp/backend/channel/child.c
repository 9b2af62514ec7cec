#include "mcp/backend/channel/child.h"

#include "mcp/backend/channel/command.h"
#include "mcp/backend/channel/keeper.h"
#include "mcp/lines.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_BYTES 65536
#define FINAL_READS 64 /* more than a socket holds, lest a stray writer keep us reading */
#define LINE_BYTES 1024
#define CONGESTED_BYTES ((size_t)256 * 1024)

enum {
    PIPE_COUNT = KEEPER_LIFELINE + 1
};

struct child {
    struct channel channel;
    const struct channel_events *events; /* NULL once closed */
    void *context;
    struct deferred_queue *deferred_queue;

    uv_process_t keeper;
    uv_pipe_t pipes[PIPE_COUNT]; /* by the child's descriptor */
    unsigned open_handles;

    size_t message_start; /* in the outbox */
    struct deferred flush;
    uv_write_t write;
    struct buffer writing;
    struct holding holding; /* of both, while congested: a cancelled call leaves its copy here */

    struct lines lines;
    struct buffer stderr_line; /* the unfinished line of stderr */
    struct buffer report;      /* from the keeper */
    char input[READ_BYTES];
};

static void handle_closed(uv_handle_t *handle)
{
    struct child *child = handle->data;
    if (--child->open_handles > 0)
        return;
    buffer_free(&child->channel.outbox);
    buffer_free(&child->writing);
    lines_free(&child->lines);
    buffer_free(&child->stderr_line);
    buffer_free(&child->report);
    free(child);
}

static void close_handle(void *handle)
{
    if (!uv_is_closing(handle))
        uv_close(handle, handle_closed);
}

static void close_all(struct child *child)
{
    deferred_cancel(&child->flush);
    holding_set(&child->holding, 0);
    for (size_t i = 0; i < PIPE_COUNT; i++)
        close_handle(&child->pipes[i]);
    close_handle(&child->keeper);
}

/* Has the keeper end the server. The lifeline stays open for its report. */
static void ask_keeper_to_stop(struct child *child)
{
    uv_os_fd_t lifeline;
    deferred_cancel(&child->flush);
    close_handle(&child->pipes[STDIN_FILENO]);
    if (uv_fileno((uv_handle_t *)&child->pipes[KEEPER_LIFELINE], &lifeline) == 0)
        shutdown(lifeline, SHUT_WR);
}

static bool takes_input(const struct child *child)
{
    return !uv_is_closing((const uv_handle_t *)&child->pipes[STDIN_FILENO]);
}

static void count_unread(struct child *child)
{
    size_t unread = child->channel.outbox.length + child->writing.length;
    holding_set(&child->holding, unread > CONGESTED_BYTES && takes_input(child) ? unread : 0);
}

static void flush(struct deferred *deferred);

static void written(uv_write_t *write, int status)
{
    struct child *child = CONTAINER_OF(write, struct child, write);
    buffer_free(&child->writing);
    count_unread(child);
    if (status != 0)
        ask_keeper_to_stop(child);
    else if (takes_input(child))
        deferred_add(child->deferred_queue, &child->flush, flush);
}

/* Whatever the pipe does not take at once is left to libuv, one write at a time. */
static void write_outbox(struct child *child)
{
    uv_stream_t *stream = (uv_stream_t *)&child->pipes[STDIN_FILENO];
    struct buffer *outbox = &child->channel.outbox;
    uv_buf_t bytes = {.base = outbox->data, .len = outbox->length};
    int count = uv_try_write(stream, &bytes, 1);
    size_t taken = count > 0 ? (size_t)count : 0;

    child->message_start = 0;
    if (taken == outbox->length && outbox->capacity <= READ_BYTES) {
        buffer_clear(outbox);
    } else if (taken == outbox->length) {
        buffer_free(outbox);
    } else {
        child->writing = buffer_take(outbox);
        bytes = (uv_buf_t){.base = bytes.base + taken, .len = bytes.len - taken};
        if (uv_write(&child->write, stream, &bytes, 1, written) != 0)
            ask_keeper_to_stop(child);
    }
}

static void flush(struct deferred *deferred)
{
    struct child *child = CONTAINER_OF(deferred, struct child, flush);
    if (child->writing.length == 0 && child->channel.outbox.length > 0)
        write_outbox(child);
    count_unread(child);
    if (child->writing.length == 0 && child->channel.congested) {
        child->channel.congested = false;
        child->events->uncongested(child->context);
    }
}

static void child_send(struct channel *channel, const struct message_info *info)
{
    (void)info;
    struct child *child = CONTAINER_OF(channel, struct child, channel);
    /* Calls wait out congestion, so only answers to a server that asks and never reads get here. */
    if (child->message_start > CONGESTED_BYTES + 2 * child->lines.partial.limit) {
        buffer_append_text(&child->report, "it does not read its input\n");
        ask_keeper_to_stop(child);
    }
    if (!takes_input(child)) {
        buffer_free(&channel->outbox);
        child->message_start = 0;
        return;
    }
    lines_finish(&channel->outbox, child->message_start);
    child->message_start = channel->outbox.length;
    channel->congested = channel->outbox.length + child->writing.length > CONGESTED_BYTES;
    count_unread(child);
    deferred_add(child->deferred_queue, &child->flush, flush);
}

static void child_close(struct channel *channel)
{
    struct child *child = CONTAINER_OF(channel, struct child, channel);
    child->events = NULL;
    ask_keeper_to_stop(child);
}

static void take_messages(struct child *child, struct slice bytes)
{
    for (struct line line; child->events && lines_next(&child->lines, &bytes, &line);)
        child->events->received(child->context, line.text, line.oversized, 0);
}

static void report_stderr_line(struct child *child)
{
    struct slice line = buffer_slice(&child->stderr_line);
    struct slice words = slice_trim(line);
    size_t indentation = (size_t)(words.data - line.data);
    if (child->events && words.length > 0)
        child->events->stderr_line(child->context, slice_first(line, indentation + words.length));
    buffer_clear(&child->stderr_line);
}

static void take_stderr(struct child *child, struct slice bytes)
{
    for (struct slice piece; slice_next(&bytes, '\n', &piece);) {
        buffer_append(&child->stderr_line,
                      slice_first(piece, LINE_BYTES - child->stderr_line.length));
        if (bytes.data)
            report_stderr_line(child);
    }
}

static void take(struct child *child, const uv_pipe_t *pipe, size_t count)
{
    struct slice bytes = {child->input, count};
    if (pipe == &child->pipes[STDOUT_FILENO])
        take_messages(child, bytes);
    else if (pipe == &child->pipes[STDERR_FILENO])
        take_stderr(child, bytes);
    else
        buffer_append(&child->report, bytes);
}

static void provide_read_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    struct child *child = handle->data;
    *room = uv_buf_init(child->input, sizeof(child->input));
}

static void pipe_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *room)
{
    (void)room;
    struct child *child = stream->data;
    const uv_pipe_t *pipe = (uv_pipe_t *)stream;
    if (count >= 0) {
        take(child, pipe, (size_t)count);
        return;
    }
    if (pipe == &child->pipes[STDOUT_FILENO])
        ask_keeper_to_stop(child);
    close_handle(stream);
}

/* The exit may be noticed before the last output is. */
static void read_remainder(struct child *child, const uv_pipe_t *pipe)
{
    uv_os_fd_t descriptor;
    if (uv_fileno((const uv_handle_t *)pipe, &descriptor) != 0)
        return;
    for (int i = 0; i < FINAL_READS; i++) {
        ssize_t count = recv(descriptor, child->input, sizeof(child->input), MSG_DONTWAIT);
        if (count <= 0)
            return;
        take(child, pipe, (size_t)count);
    }
}

static void keeper_exited(uv_process_t *keeper, int64_t status, int signal_number)
{
    (void)status;
    (void)signal_number;
    struct child *child = keeper->data;
    for (size_t i = STDOUT_FILENO; i < PIPE_COUNT; i++)
        read_remainder(child, &child->pipes[i]);
    report_stderr_line(child);
    close_all(child);
    if (!child->events)
        return;

    struct arena arena = {0};
    struct slice report = buffer_slice(&child->report);
    struct slice why;
    slice_next(&report, '\n', &why);
    child->events->ended(child->context,
                         why.length ? arena_text(&arena, why) : "its keeper was killed");
    arena_free(&arena);
}

static int spawn(struct child *child, const struct channel_options *options)
{
    uv_loop_t *loop = options->environment->loop;
    uv_stdio_container_t descriptors[PIPE_COUNT];
    for (size_t i = 0; i < PIPE_COUNT; i++) {
        uv_pipe_init(loop, &child->pipes[i], 0);
        child->pipes[i].data = child;
        descriptors[i].flags = UV_CREATE_PIPE | UV_READABLE_PIPE | UV_WRITABLE_PIPE;
        descriptors[i].data.stream = (uv_stream_t *)&child->pipes[i];
    }

    struct arena arena = {0};
    const struct backend_settings *settings = &options->service->backend;
    uv_process_options_t process = {
        .exit_cb = keeper_exited,
        .file = "/proc/self/exe", /* this very program, even after an upgrade replaced its file */
        .args = command_arguments(&arena, settings, options->principal),
        .env = command_environment(&arena, options->environment->data_directory, settings,
                                   options->principal, options->secrets),
        .flags = UV_PROCESS_DETACHED, /* away from our terminal and its signals */
        .stdio_count = PIPE_COUNT,
        .stdio = descriptors,
    };
    int status = uv_spawn(loop, &child->keeper, &process);
    child->keeper.data = child;
    child->open_handles = PIPE_COUNT + 1;
    arena_free(&arena);
    return status;
}

struct channel *child_open(const struct channel_options *options, struct error *error)
{
    struct child *child = memory_new(sizeof(*child));
    child->channel = (struct channel){.send = child_send, .close = child_close};
    child->events = options->events;
    child->context = options->context;
    child->deferred_queue = options->deferred_queue;
    child->holding.share = budget_share(options->environment->budget, options->principal);
    child->lines.partial.limit = (size_t)options->policy->limits.message_bytes;
    child->report.limit = READ_BYTES;

    int status = spawn(child, options);
    if (status != 0) {
        error_set(error, "cannot start a process: %s", uv_strerror(status));
        close_all(child);
        return NULL;
    }
    for (size_t i = STDOUT_FILENO; i < PIPE_COUNT; i++)
        uv_read_start((uv_stream_t *)&child->pipes[i], provide_read_buffer, pipe_read);
    return &child->channel;
}
