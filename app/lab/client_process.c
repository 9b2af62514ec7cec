#include "app/lab/client_process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CONTEXT_VARIABLE "POSTERN_LAB_CONTEXT="
#define OUTPUT_BYTES ((size_t)65536)
#define READ_BYTES 16384

/*
 * Enough reads to empty a pipe, but bounded, so that a client that never stops writing cannot hold
 * up the event loop.
 */
#define READS_PER_TURN 8

struct client_process {
    struct client_launch launch;
    uv_process_t child;
    uv_timer_t deadline;
    uv_poll_t readable;
    unsigned open_handles;
    int descriptor; /* the reading end of the one pipe that is its stdout and stderr */
    struct buffer output;
    bool output_is_cut;
    bool timed_out;
};

static void handle_closed(uv_handle_t *handle)
{
    struct client_process *process = handle->data;
    if (--process->open_handles > 0)
        return;
    close(process->descriptor);
    buffer_wipe(&process->output);
    free(process);
}

static void close_handles(struct client_process *process)
{
    uv_close((uv_handle_t *)&process->child, handle_closed);
    uv_close((uv_handle_t *)&process->deadline, handle_closed);
    uv_close((uv_handle_t *)&process->readable, handle_closed);
}

/* Only whole lines are dropped, because redaction would not recognize half a secret. */
static void drop_old_output(struct client_process *process)
{
    struct buffer *output = &process->output;
    if (output->length <= 2 * OUTPUT_BYTES)
        return;
    process->output_is_cut = true;
    const char *end = memchr(output->data + OUTPUT_BYTES, '\n', output->length - OUTPUT_BYTES);
    buffer_drop_front(output, end ? (size_t)(end - output->data) : output->length);
}

static void read_output(uv_poll_t *readable, int status, int events)
{
    (void)status;
    (void)events;
    struct client_process *process = readable->data;
    for (int i = 0; i < READS_PER_TURN; i++) {
        char *room = buffer_reserve(&process->output, READ_BYTES);
        ssize_t count = read(process->descriptor, room, READ_BYTES);
        buffer_commit(&process->output, count > 0 ? (size_t)count : 0);
        if (count == 0)
            uv_poll_stop(readable);
        if (count <= 0)
            return;
        drop_old_output(process);
    }
}

static void end_group(const struct client_process *process)
{
    kill(-process->child.pid, SIGKILL);
}

static void time_is_up(uv_timer_t *deadline)
{
    struct client_process *process = deadline->data;
    process->timed_out = true;
    end_group(process);
}

static void exited(uv_process_t *child, int64_t status, int signal_number)
{
    struct client_process *process = child->data;
    end_group(process);
    read_output(&process->readable, 0, 0);
    close_handles(process);
    struct client_ending ending = ending_of_status(signal_number ? 128 + signal_number : status);
    ending.crashed &= !process->timed_out;
    ending.timed_out |= process->timed_out;
    ending.output_is_cut = process->output_is_cut;
    if (process->launch.ended)
        process->launch.ended(process->launch.owner, ending, buffer_slice(&process->output));
}

static char **arguments_of(struct arena *arena, const struct client_launch *launch)
{
    char **arguments = arena_array(arena, launch->command.count + 2, sizeof *arguments);
    for (size_t i = 0; i < launch->command.count; i++)
        arguments[i] = arena_string(arena, launch->command.items[i]);
    arguments[launch->command.count] = arena_string(arena, launch->url);
    return arguments;
}

/* PostgreSQL's variables may hold a password. */
static bool is_withheld(struct slice variable)
{
    return slice_starts_with(variable, CONTEXT_VARIABLE) || slice_starts_with(variable, "PG") ||
           slice_starts_with(variable, "POSTERN_DATABASE=");
}

static char **environment_of(struct arena *arena, const struct client_launch *launch)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **variables = arena_array(arena, count + 2, sizeof *variables);
    variables[0] = arena_format(arena, CONTEXT_VARIABLE "%s", launch->context);
    for (size_t i = 0, kept = 1; i < count; i++)
        if (!is_withheld(slice_of(environ[i])))
            variables[kept++] = environ[i];
    return variables;
}

static int spawn(struct client_process *process, int output)
{
    struct arena arena = {0};
    uv_stdio_container_t descriptors[] = {
        {.flags = UV_IGNORE},
        {.flags = UV_INHERIT_FD, .data.fd = output},
        {.flags = UV_INHERIT_FD, .data.fd = output},
    };
    uv_process_options_t options = {
        .exit_cb = exited,
        .file = process->launch.command.items[0],
        .args = arguments_of(&arena, &process->launch),
        .env = environment_of(&arena, &process->launch),
        .flags = UV_PROCESS_DETACHED,
        .stdio_count = COUNT_OF(descriptors),
        .stdio = descriptors,
    };
    int status = uv_spawn(process->launch.loop, &process->child, &options);
    arena_free(&arena);
    return status;
}

struct client_process *client_process_start(const struct client_launch *launch, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        error_set(error, "cannot make a pipe: %m");
        return NULL;
    }
    struct client_process *process = memory_new(sizeof *process);
    *process = (struct client_process){.launch = *launch, .descriptor = ends[0], .open_handles = 3};
    uv_timer_init(launch->loop, &process->deadline);
    uv_poll_init(launch->loop, &process->readable, ends[0]);
    int status = spawn(process, ends[1]);
    close(ends[1]);
    process->child.data = process->deadline.data = process->readable.data = process;
    if (status != 0) {
        error_set(error, "cannot run \"%s\": %s", launch->command.items[0], uv_strerror(status));
        close_handles(process);
        return NULL;
    }
    uv_update_time(launch->loop);
    uv_timer_start(&process->deadline, time_is_up, (uint64_t)launch->seconds * 1000, 0);
    uv_poll_start(&process->readable, UV_READABLE, read_output);
    return process;
}

void client_process_abandon(struct client_process *process)
{
    process->launch.ended = NULL;
    end_group(process);
}
