#include "app/server/control.h"

#include "app/server/status.h"
#include "core/base/file.h"
#include "core/base/json.h"
#include "core/crypto/random.h"
#include "mcp/front/stdio/line_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define FILE_FORMAT "%s/control"
#define PEERS_MAX 32
#define ANSWER_SECONDS 30

static const struct limits line_limits = {.message_bytes = 64, .stream_bytes = 65536};

struct peer {
    struct line_socket socket;
    struct control *control;
    uint64_t awaited_reload; /* its number, or 0 */
    struct link link;
};

static socklen_t address_length(const struct sockaddr_un *address)
{
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

static void answer(struct peer *peer, struct arena *arena, const json_t *value)
{
    struct buffer message = {0};
    buffer_append_text(&message, json_text(arena, value, JSON_COMPACT));
    line_socket_send(&peer->socket, &message);
    buffer_free(&message);
    line_socket_end(&peer->socket);
}

void control_report_reload(struct control *control)
{
    struct arena arena = {0};
    LIST_EACH (link, &control->peers) {
        struct peer *peer = CONTAINER_OF(link, struct peer, link);
        if (peer->awaited_reload && peer->awaited_reload <= control->reload->last.number)
            answer(peer, &arena, status_of_reload(&arena, control->reload));
    }
    arena_free(&arena);
}

static void on_request(struct line_socket *socket, const struct line *line)
{
    struct peer *peer = CONTAINER_OF(socket, struct peer, socket);
    struct control *control = peer->control;
    struct arena arena = {0};
    if (slice_is(line->text, "status")) {
        answer(peer, &arena, control->describe(control, &arena));
    } else if (slice_is(line->text, "reload")) {
        /* A reload that has begun may have read the file before the peer saved it. */
        peer->awaited_reload = control->reload->begun + 1;
        reload_request(control->reload);
    } else {
        line_socket_close(socket);
    }
    arena_free(&arena);
}

static void on_closed(struct line_socket *socket)
{
    struct peer *peer = CONTAINER_OF(socket, struct peer, socket);
    list_remove(&peer->link);
    free(peer);
}

static bool is_operator(const uv_pipe_t *pipe)
{
    struct ucred sender;
    socklen_t length = sizeof sender;
    int descriptor = -1;
    return uv_fileno((const uv_handle_t *)pipe, &descriptor) == 0 &&
           getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &sender, &length) == 0 &&
           (sender.uid == geteuid() || sender.uid == 0);
}

static void drop_oldest_peer(struct control *control)
{
    line_socket_close(&CONTAINER_OF(list_shift(&control->peers), struct peer, link)->socket);
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct control *control = CONTAINER_OF(listener, struct control, listener);
    if (status != 0)
        return;
    struct peer *peer = memory_new(sizeof *peer);
    struct line_socket *socket = &peer->socket;
    peer->control = control;
    socket->limits = &line_limits;
    socket->line = on_request;
    socket->input_ended = line_socket_end;
    socket->closed = on_closed;
    uv_pipe_init(listener->loop, &socket->pipe, 0);
    if (uv_accept(listener, (uv_stream_t *)&socket->pipe) != 0 || !is_operator(&socket->pipe)) {
        line_socket_close(socket);
        return;
    }
    if (control->peers.count == PEERS_MAX)
        drop_oldest_peer(control);
    list_append(&control->peers, &peer->link);
    line_socket_start(socket);
}

/* On failure errno is the cause. */
static bool listen_at(struct control *control, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, name, strlen(name) + 1);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0)
        return false;
    if (uv_pipe_open(&control->listener, listener) != 0) {
        close(listener);
        return false;
    }
    return bind(listener, (const struct sockaddr *)&address, address_length(&address)) == 0 &&
           uv_listen((uv_stream_t *)&control->listener, PEERS_MAX, on_connection) == 0;
}

void control_start(struct control *control, const char *directory)
{
    const struct mcp_environment *environment = control->reload->environment;
    const char *name = random_id(&control->arena, "postern-");
    control->path = arena_format(&control->arena, FILE_FORMAT, directory);
    uv_pipe_init(environment->loop, &control->listener, 0);
    unlink(control->path);
    control->file = open(control->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (control->file >= 0 && listen_at(control, name) &&
        file_write_all(control->file, slice_of(name)) &&
        fcntl(control->file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return;
    log_warning(environment->log, "`postern status` and `postern reload` will not work: %s: %m",
                control->path);
    control_stop(control);
}

void control_stop(struct control *control)
{
    if (!control->path)
        return;
    if (control->file >= 0) {
        unlink(control->path);
        close(control->file);
    }
    uv_close((uv_handle_t *)&control->listener, NULL);
    while (control->peers.first)
        drop_oldest_peer(control);
    arena_free(&control->arena);
    control->path = NULL;
}

/* False, with errno ENOENT, if no server is running. */
static bool read_address(const char *path, struct sockaddr_un *address)
{
    struct flock lock = {.l_type = F_RDLCK};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool done = fcntl(file, F_OFD_GETLK, &lock) == 0 &&
                read(file, address->sun_path + 1, sizeof address->sun_path - 2) >= 0;
    int cause = done ? ENOENT : errno;
    close(file);
    errno = cause;
    return done && lock.l_type != F_UNLCK;
}

static json_t *exchange(int server, const struct sockaddr_un *address, const char *line,
                        struct error *error)
{
    const struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    if (server < 0 ||
        setsockopt(server, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
        setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        connect(server, (const struct sockaddr *)address, address_length(address)) != 0) {
        error_set(error, "the server is running, but cannot be reached: %m. If it is in a "
                         "container, run this command in the same one");
        return NULL;
    }
    json_t *answer = NULL;
    if (send(server, line, strlen(line), MSG_NOSIGNAL) >= 0) {
        errno = 0;
        answer = json_loadfd(server, JSON_DISABLE_EOF_CHECK, NULL);
    }
    if (!answer && errno == EAGAIN)
        error_set(error, "the server did not answer within %d s", ANSWER_SECONDS);
    else if (!answer)
        error_set(error, "the server hung up: it is stopping, or runs as another account");
    return answer;
}

enum control_result control_ask(const char *directory, const char *request, struct arena *arena,
                                json_t **answer, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!read_address(arena_format(arena, FILE_FORMAT, directory), &address)) {
        if (errno != ENOENT) {
            error_set(error, "cannot read %s: %m; run this as the account that serves", directory);
            return CONTROL_FAILED;
        }
        error_set(error, "the server is not running on %s; start it, or give its --data",
                  directory);
        return CONTROL_NO_SERVER;
    }
    int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const char *line = arena_format(arena, "%s\n", request);
    *answer = arena_json(arena, exchange(server, &address, line, error));
    if (server >= 0)
        close(server);
    return *answer ? CONTROL_ANSWERED : CONTROL_FAILED;
}
