/* libcurl's multi interface on the loop, and what its transfers leave for later ones. */
#pragma once

#include <curl/curl.h>
#include <uv.h>

struct multi {
    CURLM *handle;
    void (*progressed)(struct multi *multi); /* after each step of libcurl, and outside it */
    void (*closed)(struct multi *multi);
    size_t taken; /* easy handles */

    CURLSH *tls_sessions;
    uv_timer_t timer;
    int sockets; /* an epoll descriptor, which `poll` watches */
    uv_poll_t poll;
};

/* `progressed` and `closed` are set, and the rest is zeroed. */
void multi_open(struct multi *multi, uv_loop_t *loop);

/* No easy handle may be out. Calls `closed` later. */
void multi_close(struct multi *multi);

/* An easy handle that shares only connections and TLS sessions with the others. */
CURL *multi_take(struct multi *multi);

/* Ends the handle's transfer, if that still runs, and frees the handle. */
void multi_give_back(struct multi *multi, CURL *easy);
