/*
 * The certificate authorities that upstreams are checked against. libcurl would parse them for each
 * connection, which stops the loop for 60 ms. Here each set is parsed once, on another thread.
 */
#pragma once

#include "core/base/list.h"

#include <curl/curl.h>
#include <stdbool.h>
#include <uv.h>

struct authorities {
    uv_loop_t *loop;
    bool uses_openssl; /* a libcurl on another TLS library cannot take OpenSSL's store */
    struct list sets;
    unsigned loads; /* so far */
};

struct authorities_user {
    struct link link;
    CURL *easy;
    /* `failure` is NULL if `easy` now trusts the set. */
    void (*ready)(struct authorities_user *user, const char *failure);

    struct authority_set *set;
};

void authorities_open(struct authorities *authorities, uv_loop_t *loop);

/*
 * Makes `user->easy` trust `ca_file` alone or, if that is NULL, the system's authorities. Returns
 * true if it does so already, and otherwise calls `ready` later.
 */
bool authorities_apply(struct authorities *authorities, const char *ca_file,
                       struct authorities_user *user);

/* Once `easy` is done with. Cancels the wait, and does nothing for a zeroed user. */
void authorities_release(struct authorities_user *user);

/* Later connections read the files again. Afterwards `authorities` may be freed. */
void authorities_forget(struct authorities *authorities);
