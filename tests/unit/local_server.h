/*
 * The whole server inside the test's own process, on loopback, with a clock that the test moves.
 * Its event loop turns only while a request waits for its reply. It does without cmocka, so that
 * the fuzzer can use it too, and aborts if it cannot do what it is asked.
 */
#pragma once

#include "app/server/server.h"
#include "store/accounts/users.h"

#define LOCAL_HOST "postern.test"
#define LOCAL_ISSUER "https://" LOCAL_HOST

struct local_server {
    struct clock clock;
    struct log log;
    struct config_options options;
    struct server *server;
    const char *session_cookie; /* its name */
    struct arena arena;
};

/* Writes `configuration` into `directory`, which also takes the data, and starts the server. */
void local_server_open(struct local_server *local, const char *directory,
                       const char *configuration);

/* The same on PostgreSQL, unless `database` is NULL. */
void local_server_open_on(struct local_server *local, const char *directory, const char *database,
                          const char *configuration);

void local_server_restart(struct local_server *local);
void local_server_close(struct local_server *local);

struct store *local_server_store(const struct local_server *local);

/* "NAME=VALUE" of a new browser session, at no cost in hashing. NULL if the account has changed. */
const char *local_server_sign_in(struct local_server *local, struct arena *arena,
                                 const struct user *user);

struct local_request {
    struct slice line;    /* "POST /token" */
    struct slice headers; /* each ends in CRLF; Host and Content-Length are added */
    struct slice body;
};

struct local_reply {
    int status; /* 0 if the connection closed without one */
    bool timed_out;
    const char *text; /* all of it */
    const char *head;
    struct slice body; /* of an event stream, what came at once, in its chunks */
};

struct local_reply local_server_ask(struct local_server *local, struct arena *arena,
                                    const struct local_request *request);

/* What follows the first `mark` in `text`, up to one of the bytes in `ends`. NULL if none does. */
char *text_following(struct arena *arena, const char *text, const char *mark, const char *ends);
