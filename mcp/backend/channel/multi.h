/* libcurl's multi interface on the loop, and what its transfers leave for later ones. */
#pragma once

#include <curl/curl.h>
#include <uv.h>

#define MULTI_SPARE_HANDLES 32

struct multi {
    CURLM *handle;
    void (*progressed)(struct multi *multi); /* after each step of libcurl, and outside it */
    void (*closed)(struct multi *multi);
    size_t taken; /* easy handles */

    CURLSH *tls_sessions;
    CURL *spare[MULTI_SPARE_HANDLES];
    size_t spare_count;
    uv_timer_t timer;
    int sockets; /* an epoll descriptor, which `poll` watches */
    uv_poll_t poll;
};

/* `progressed` and `closed` are set, and the rest is zeroed. */
void multi_open(struct multi *multi, uv_loop_t *loop);

/* No easy handle may be out. Calls `closed` later. */
void multi_close(struct multi *multi);

/* An easy handle with no option or cookie of an earlier transfer. */
CURL *multi_take(struct multi *multi);

/* Ends the handle's transfer, if that still runs. */
void multi_give_back(struct multi *multi, CURL *easy);
