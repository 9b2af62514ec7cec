/* Messages to an instance. Request ids are ours, and count up for as long as it lasts. */
#pragma once

#include "mcp/backend/channel/channel.h"

struct instance;

/* An answer, or with `failure.why` set, the reason that none will come. */
struct reply {
    struct outcome outcome;
    struct delivery_failure failure;
    const char *login_reason; /* with `failure.login`: its `why` without the link */
    bool timed_out;
    bool from_warm_up; /* the request was never sent: see warm_list.h */
};

struct pending;
typedef void pending_settled(struct pending *request, const struct reply *reply);

struct pending {
    struct link link;          /* in one of the instance's lists */
    struct instance *instance; /* NULL unless it is open */
    int64_t id;                /* 0 until it is sent */
    uint64_t deadline;         /* 0 for none */
    pending_settled *settled;  /* called once, unless the request is forgotten or cancelled */

    /* These are for instance_submit(). `send` calls pending_begin(), or ends the request. */
    void (*send)(struct pending *request, struct instance *instance);
    bool needs_current_tools; /* it is not sent while the tool list may be out of date */
    bool takes_warm_list;     /* it asks for the first page of tools */
    uint64_t queued_at;
};

/*
 * Gives the request an id, enters it in `list` and writes it as far as the members of `params`,
 * which the caller adds. pending_send() completes it, and fills in the rest of `info`.
 */
struct buffer *pending_begin(struct instance *instance, struct pending *request, struct list *list,
                             const char *method);
void pending_send(struct pending *request, struct message_info info);

/* Sends a request of our own, in the instance's era, with no deadline. `params` may be absent. */
void pending_send_internal(struct instance *instance, struct pending *request,
                           pending_settled *settled, const char *method, struct slice params);

/* Adds the members of `_meta` that every request of the per-request era has. */
void pending_write_envelope(struct buffer *out, struct slice client_info);

/* The client's own, or else postern's. */
struct slice pending_client_info(struct slice client_info);

/* The open request with this id, or NULL. The second takes the id as the server wrote it. */
struct pending *pending_find(const struct instance *instance, int64_t id);
struct pending *pending_named(const struct instance *instance, struct slice id);

/* NULL if the list is empty. */
struct pending *pending_first(const struct list *requests);

void pending_settle(struct pending *request, const struct reply *reply);

/* Neither does anything unless the request is open. Only the second tells the backend. */
void pending_forget(struct pending *request);
void pending_cancel(struct pending *request, const char *reason);

void pending_fail_all(struct list *requests, const char *why);
void pending_expire(struct list *requests);

/* Both do nothing while the instance has no channel. */
void instance_notify(struct instance *instance, const char *method, struct slice params);
void instance_respond(struct instance *instance, struct slice id, const struct outcome *outcome);
