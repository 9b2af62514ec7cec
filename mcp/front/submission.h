/*
 * What a client sent in one piece, a POST body or a line: one message, or a batch of them.
 *
 * A transport creates it, has it parsed, settles its era and session, and then either discards or
 * starts it. Every message is authorized before any is served, so a batch that needs more scope has
 * no effect. Once the last request is answered, `finish` is called and the memory is freed.
 */
#pragma once

#include "mcp/front/request.h"
#include "mcp/front/session.h"

struct transport {
    /* A further check of an authorized tools/call, given the tool's definition. May be NULL. */
    struct rpc_error (*check_call)(struct request *request, struct slice definition);
    /* The gate cannot decide until the backend has started. May be NULL. */
    void (*loading)(struct submission *submission);
    /* The gate has decided, and an answer is still to come. */
    void (*waiting)(struct submission *submission);
    /* `answer` is empty if none is owed. Its contents may be taken. */
    void (*finish)(struct submission *submission, struct buffer *answer);
    /* A cancelled request is answered with an error, since its reply has to end somehow. */
    bool answers_cancelled;
};

/* Why nothing in a submission was served, where HTTP has a status of its own for that. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_SCOPE,
    OBSTACLE_BUSY,     /* a limit of the account */
    OBSTACLE_OVERLOAD, /* a limit of the server */
};

struct submission {
    struct auth_context auth;
    struct front *front;
    const struct transport *transport;
    struct arena arena; /* holds the submission itself */
    struct buffer body;

    /* The transport sets these before it starts the submission. */
    struct outlet outlet;    /* for what goes ahead of the answer; `send` is NULL if nothing can */
    struct session *session; /* may be NULL in the per-request era */
    struct caller caller;
    enum log_level log_level;
    bool can_ask; /* questions may go through the outlet, and answers can come back */

    bool batch;
    struct request *requests; /* of every kind of message */
    size_t count;

    /* For `finish`. */
    scope_set needed;
    int64_t error_code; /* of the last answer; 0 for a result */
    enum obstacle obstacle;

    bool has_looked_up;
    bool looking_up; /* the catalogue did not come at once, and has not come yet */
    struct account *account;
    struct holding holding;
    struct link link; /* in the session */
    struct lease lease;
    struct lookup lookup;
    struct reading reading;   /* for the check that follows a wait for the catalogue */
    struct rpc_error failure; /* of the look-up, while that reading waits */
    struct slice server_info;
    uint64_t started_ns;
    size_t holds;
    struct buffer answer;
};

/* Allocates `size` zeroed bytes that start with the submission. Takes `body`, and copies `auth`. */
struct submission *submission_new(struct front *front, const struct transport *transport,
                                  size_t size, const struct auth_context *auth, struct buffer body);

/* After a failure too, submission_id() is the id to answer to. */
struct rpc_error submission_parse(struct submission *submission);
struct slice submission_id(const struct submission *submission);

/* Whether it is this one request and no batch. */
bool submission_is(const struct submission *submission, const char *method);

/* How many of its messages are requests. */
int64_t submission_count_calls(const struct submission *submission);

/* Each sets the era and what is known of the client. The envelope has been checked. */
void submission_set_envelope(struct submission *submission, const struct envelope *envelope);
void submission_set_initialize_params(struct submission *submission,
                                      const struct initialize_params *initialize);

/* Whether a batch may come from a client of this revision, and holds only what it may. */
struct rpc_error submission_check_batch(const struct submission *submission,
                                        const struct revision *revision);

/* For a submission whose `auth` was checked on an earlier turn of the loop. */
struct rpc_error submission_check_auth_again(struct submission *submission,
                                             struct reading *reading);

/* Whether `auth` could have made each of its open requests, and so may cancel them. */
bool submission_may_be_ended_by(const struct submission *submission,
                                const struct auth_context *auth);

/* For a submission that was not started. */
void submission_discard(struct submission *submission);

/* It may be finished and freed before either of these returns. */
void submission_start(struct submission *submission);
void submission_end(struct submission *submission, struct ending ending);

/* For a client that can no longer be reached. Its calls go on, and put no more questions to it. */
void submission_stop_asking(struct submission *submission);

/* The client left without cancelling, and cannot resume. The calls go on, unless they only read. */
void submission_lose_client(struct submission *submission);

/* A started submission is not finished while it is held. Each open request holds it once. */
void submission_hold(struct submission *submission);
void submission_release(struct submission *submission);
