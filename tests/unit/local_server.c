#include "tests/unit/local_server.h"

#include "authz/login/cookie.h"
#include "core/base/file.h"
#include "core/crypto/random.h"
#include "store/accounts/browser_sessions.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REPLY_DEADLINE_MS 120000
#define STREAM_LINGER_MS 2
#define READ_BYTES 16384

static void require_or_abort(bool done, const char *what)
{
    if (done)
        return;
    fprintf(stderr, "the local server failed: %s\n", what);
    abort();
}

static void start(struct local_server *local)
{
    struct config config;
    struct error error;
    require_or_abort(config_load(&local->options, &local->log, &config, &error), error.message);
    local->server = server_open(&local->options, &config, NULL, &local->clock, &local->log, &error);
    require_or_abort(local->server != NULL, error.message);
}

static void stop(struct local_server *local)
{
    uv_stop(server_loop(local->server));
    server_run(local->server);
}

static const char *find_session_cookie(struct local_server *local)
{
    const struct local_request request = {.line = SLICE("GET /login")};
    const char *head = local_server_ask(local, &local->arena, &request).head;
    const char *tag = text_following(&local->arena, head, "__Host-postern-browser-", "-");
    require_or_abort(tag != NULL, "the sign-in page set no cookie");
    return arena_format(&local->arena, "__Host-postern-session-%s", tag);
}

void local_server_open(struct local_server *local, const char *directory, const char *configuration)
{
    local_server_open_on(local, directory, NULL, configuration);
}

void local_server_open_on(struct local_server *local, const char *directory, const char *database,
                          const char *configuration)
{
    struct error error;
    *local = (struct local_server){0};
    local->options = (struct config_options){
        .file = arena_format(&local->arena, "%s/postern.json", directory),
        .data_directory = arena_format(&local->arena, "%s/data", directory),
        .database = database,
        .listen = "127.0.0.1:0",
        .public_url = LOCAL_ISSUER,
    };
    require_or_abort(file_create_private(local->options.file, slice_of(configuration), &error),
                     error.message);
    start(local);
    local->session_cookie = find_session_cookie(local);
}

void local_server_restart(struct local_server *local)
{
    stop(local);
    start(local);
}

void local_server_close(struct local_server *local)
{
    stop(local);
    arena_free(&local->arena);
}

struct store *local_server_store(const struct local_server *local)
{
    return server_authz(local->server)->store;
}

const char *local_server_sign_in(struct local_server *local, struct arena *arena,
                                 const struct user *user)
{
    const char *secret = random_secret(arena, "");
    const struct new_browser_session session = {.hash = digest_of(slice_of(secret)),
                                                .user = user,
                                                .seconds = COOKIE_SESSION_SECONDS,
                                                .detail = "by a test"};
    enum store_result result = store_start_browser_session(local_server_store(local), &session);
    require_or_abort(!store_is_unavailable(result), "cannot store a session");
    return result == STORE_OK ? arena_format(arena, "%s=%s", local->session_cookie, secret) : NULL;
}

char *text_following(struct arena *arena, const char *text, const char *mark, const char *ends)
{
    const char *found = text ? strstr(text, mark) : NULL;
    if (!found)
        return NULL;
    found += strlen(mark);
    return arena_text(arena, (struct slice){found, strcspn(found, ends)});
}

struct round_trip {
    struct arena *arena;
    int socket;
    uv_poll_t poll;
    uv_timer_t timer;
    int open_handles;
    struct slice unsent;
    struct buffer received;
    bool wants_body;
    bool streaming;
    bool ended;
    struct local_reply reply;
};

static void on_timer(uv_timer_t *timer)
{
    struct round_trip *round_trip = timer->data;
    round_trip->reply.timed_out = !round_trip->streaming;
    round_trip->ended = true;
    uv_stop(timer->loop);
}

static void read_reply(struct round_trip *round_trip)
{
    static const char interim[] = "HTTP/1.1 100 Continue\r\n\r\n";
    if (slice_starts_with(buffer_slice(&round_trip->received), interim))
        buffer_drop_front(&round_trip->received, strlen(interim));
    struct slice all = arena_slice(round_trip->arena, buffer_slice(&round_trip->received));
    const char *blank_line = strstr(all.data, "\r\n\r\n");
    if (!blank_line)
        return;
    size_t head_length = (size_t)(blank_line - all.data) + 2;
    struct local_reply *reply = &round_trip->reply;
    reply->status = (int)strtol(all.data + strlen("HTTP/1.1 "), NULL, 10);
    reply->text = all.data;
    reply->head = arena_text(round_trip->arena, slice_first(all, head_length));
    reply->body = slice_after(all, head_length + 2);

    const char *length = text_following(round_trip->arena, reply->head, "\nContent-Length: ", "\r");
    if (length && round_trip->wants_body) {
        round_trip->ended |= reply->body.length >= strtoul(length, NULL, 10);
    } else if (!strstr(reply->head, "\nContent-Type: text/event-stream")) {
        round_trip->ended = true;
    } else if (!round_trip->streaming) {
        round_trip->streaming = true;
        uv_timer_start(&round_trip->timer, on_timer, STREAM_LINGER_MS, 0);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct round_trip *round_trip = poll->data;
    if (status == 0 && (events & UV_WRITABLE)) {
        ssize_t sent = send(round_trip->socket, round_trip->unsent.data, round_trip->unsent.length,
                            MSG_DONTWAIT);
        round_trip->unsent = slice_after(round_trip->unsent, sent > 0 ? (size_t)sent : 0);
        if (!round_trip->unsent.length)
            uv_poll_start(poll, UV_READABLE, on_ready);
    }
    ssize_t count = 0;
    while ((count = recv(round_trip->socket, buffer_reserve(&round_trip->received, READ_BYTES),
                         READ_BYTES, MSG_DONTWAIT)) > 0)
        buffer_commit(&round_trip->received, (size_t)count);
    round_trip->ended |= status != 0 || count == 0 || errno != EAGAIN;
    buffer_commit(&round_trip->received, 0);
    read_reply(round_trip);
}

static void on_closed(uv_handle_t *handle)
{
    ((struct round_trip *)handle->data)->open_handles--;
}

/* It closes with a reset, so that a long run does not fill the table of lingering sockets. */
static int connect_to(const struct local_server *local)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)server_config(local->server)->listen.port),
        .sin_addr = {htonl(INADDR_LOOPBACK)},
    };
    const struct linger reset = {.l_onoff = 1};
    int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require_or_abort(descriptor >= 0 &&
                         setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0 &&
                         connect(descriptor, (const struct sockaddr *)&address, sizeof address) ==
                             0,
                     "cannot connect");
    return descriptor;
}

static struct slice write_request(struct arena *arena, const struct local_request *request)
{
    struct buffer out = {0};
    buffer_append(&out, request->line);
    buffer_append_text(&out, " HTTP/1.1\r\nHost: " LOCAL_HOST "\r\nContent-Length: ");
    buffer_append_integer(&out, (int64_t)request->body.length);
    buffer_append_text(&out, "\r\n");
    buffer_append(&out, request->headers);
    buffer_append_text(&out, "\r\n");
    buffer_append(&out, request->body);
    struct slice bytes = arena_slice(arena, buffer_slice(&out));
    buffer_free(&out);
    return bytes;
}

struct local_reply local_server_ask(struct local_server *local, struct arena *arena,
                                    const struct local_request *request)
{
    uv_loop_t *loop = server_loop(local->server);
    struct round_trip round_trip = {
        .arena = arena,
        .socket = connect_to(local),
        .open_handles = 2,
        .unsent = write_request(arena, request),
        .wants_body = !slice_starts_with(request->line, "HEAD "),
        .reply = {.text = "", .head = "", .body = SLICE("")},
    };
    uv_update_time(loop);
    uv_poll_init(loop, &round_trip.poll, round_trip.socket);
    uv_timer_init(loop, &round_trip.timer);
    round_trip.poll.data = round_trip.timer.data = &round_trip;
    uv_poll_start(&round_trip.poll, UV_READABLE | UV_WRITABLE, on_ready);
    uv_timer_start(&round_trip.timer, on_timer, REPLY_DEADLINE_MS, 0);
    while (!round_trip.ended)
        uv_run(loop, UV_RUN_ONCE);

    uv_close((uv_handle_t *)&round_trip.poll, on_closed);
    uv_close((uv_handle_t *)&round_trip.timer, on_closed);
    close(round_trip.socket);
    while (round_trip.open_handles > 0)
        uv_run(loop, UV_RUN_NOWAIT);
    buffer_free(&round_trip.received);
    return round_trip.reply;
}
