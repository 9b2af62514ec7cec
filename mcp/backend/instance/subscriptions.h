/*
 * Telling an instance which notifications its group wants: by resources/subscribe and
 * logging/setLevel in the handshake era, and by one subscriptions/listen in the other. A client is
 * answered at once and may straight away cause a change, so calls wait, briefly, until the backend
 * has agreed.
 */
#pragma once

#include "mcp/backend/base/uri_set.h"
#include "mcp/backend/instance/pending.h"

struct subscriptions {
    bool up_to_date;     /* all that is wanted has been asked for */
    uint64_t wait_until; /* after which calls no longer wait for the server to agree */

    size_t unanswered;
    struct uri_set uris;
    enum log_level level_wanted;
    enum log_level level_set;

    struct pending *listen;      /* acknowledged */
    struct pending *next_listen; /* to replace it */
    unsigned failures;
    uint64_t retry_at;
};

void subscriptions_invalidate(struct instance *instance);
void subscriptions_want_logs(struct instance *instance, enum log_level level);

/* Asks for whatever is wanted and was not yet asked for. */
void subscriptions_update(struct instance *instance);
bool subscriptions_are_settled(const struct instance *instance);

/* The backend's notifications about one of our subscriptions/listen requests. */
void subscriptions_acknowledged(struct instance *instance, const struct pending *listen);
void subscriptions_cancelled(struct instance *instance, struct pending *listen);

void subscriptions_reset(struct instance *instance);
