#include "mcp/backend/channel/multi.h"

#include "core/base/memory.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#define EVENTS_PER_TURN 64
#define CONNECTIONS_PER_TRANSFER 4 /* that may stay open, as libcurl has it */
#define SPARE_CONNECTIONS 64

static void step(struct multi *multi, curl_socket_t descriptor, int readiness)
{
    int running;
    curl_multi_socket_action(multi->handle, descriptor, readiness, &running);
    multi->progressed(multi);
}

/* After an error or a hang-up, libcurl finds out what happened by trying. */
static int readiness_of(uint32_t events)
{
    if (events & (EPOLLERR | EPOLLHUP))
        return CURL_CSELECT_IN | CURL_CSELECT_OUT;
    return ((events & EPOLLIN) ? CURL_CSELECT_IN : 0) |
           ((events & EPOLLOUT) ? CURL_CSELECT_OUT : 0);
}

static void sockets_ready(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    struct multi *multi = CONTAINER_OF(poll, struct multi, poll);
    struct epoll_event ready[EVENTS_PER_TURN];
    int count = epoll_wait(multi->sockets, ready, EVENTS_PER_TURN, 0);
    for (int i = 0; i < count; i++)
        step(multi, ready[i].data.fd, readiness_of(ready[i].events));
}

/* This runs twice for each request. A uv_poll_t for each socket would take six system calls. */
static int watch_socket(CURL *easy, curl_socket_t descriptor, int wanted, void *context,
                        void *assigned)
{
    (void)easy;
    (void)assigned;
    const struct multi *multi = context;
    struct epoll_event event = {.data.fd = descriptor};
    event.events =
        ((wanted & CURL_POLL_IN) ? EPOLLIN : 0) | ((wanted & CURL_POLL_OUT) ? EPOLLOUT : 0);
    if (event.events == 0)
        epoll_ctl(multi->sockets, EPOLL_CTL_DEL, descriptor, NULL);
    else if (epoll_ctl(multi->sockets, EPOLL_CTL_ADD, descriptor, &event) != 0 && errno == EEXIST)
        epoll_ctl(multi->sockets, EPOLL_CTL_MOD, descriptor, &event);
    return 0;
}

static void timer_fired(uv_timer_t *timer)
{
    step(CONTAINER_OF(timer, struct multi, timer), CURL_SOCKET_TIMEOUT, 0);
}

static int set_timer(CURLM *handle, long delay_ms, void *context)
{
    (void)handle;
    struct multi *multi = context;
    if (delay_ms < 0)
        uv_timer_stop(&multi->timer);
    else
        uv_timer_start(&multi->timer, timer_fired, (uint64_t)delay_ms, 0);
    return 0;
}

void multi_open(struct multi *multi, uv_loop_t *loop)
{
    multi->sockets = epoll_create1(EPOLL_CLOEXEC);
    /* As the server starts, only a lack of memory can make this fail. */
    memory_check(uv_poll_init(loop, &multi->poll, multi->sockets) == 0 ? multi : NULL);
    uv_poll_start(&multi->poll, UV_READABLE, sockets_ready);
    uv_timer_init(loop, &multi->timer);
    multi->tls_sessions = memory_check(curl_share_init());
    curl_share_setopt(multi->tls_sessions, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
    multi->handle = memory_check(curl_multi_init());
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERDATA, multi);
}

static void timer_closed(uv_handle_t *timer)
{
    struct multi *multi = CONTAINER_OF(timer, struct multi, timer);
    curl_multi_cleanup(multi->handle);
    curl_share_cleanup(multi->tls_sessions);
    close(multi->sockets);
    multi->closed(multi);
}

static void poll_closed(uv_handle_t *poll)
{
    uv_close((uv_handle_t *)&CONTAINER_OF(poll, struct multi, poll)->timer, timer_closed);
}

void multi_close(struct multi *multi)
{
    uv_close((uv_handle_t *)&multi->poll, poll_closed);
}

/* By itself, libcurl would close all but four connections as a burst of calls ends. */
static void set_taken(struct multi *multi, size_t taken)
{
    multi->taken = taken;
    curl_multi_setopt(multi->handle, CURLMOPT_MAXCONNECTS,
                      (long)(SPARE_CONNECTIONS + taken * CONNECTIONS_PER_TRANSFER));
}

/* Always a new one: curl_easy_reset() keeps cookies, and the Host header that they go by. */
CURL *multi_take(struct multi *multi)
{
    set_taken(multi, multi->taken + 1);
    CURL *easy = memory_check(curl_easy_init());
    curl_easy_setopt(easy, CURLOPT_SHARE, multi->tls_sessions);
    return easy;
}

void multi_give_back(struct multi *multi, CURL *easy)
{
    curl_multi_remove_handle(multi->handle, easy);
    curl_easy_cleanup(easy);
    set_taken(multi, multi->taken - 1);
}
