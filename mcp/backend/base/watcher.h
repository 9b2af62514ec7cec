/* A backend's side of a struct watch, and the set of watchers that hear the same notifications. */
#pragma once

#include "mcp/backend/base/backend.h"
#include "mcp/backend/base/uri_set.h"

/* Ready once `backend` is set. It must outlive the deferred release of its watchers. */
struct watchers {
    struct backend *backend;
    struct list list;
    struct uri_set uris; /* that any of them subscribes to */

    /* Either may be NULL. */
    void (*uris_changed)(struct watchers *watchers);
    void (*one_left)(struct watchers *watchers);
};

struct watcher {
    struct link in_watchers;
    struct link in_announcing;
    struct watchers *watchers;
    struct watch *watch; /* NULL once ended */
    unsigned changes;    /* that it has yet to be told of */
    struct uri_set uris;
    struct list server_requests; /* that its client has been asked */
    void *kind_state;
    struct deferred release;
};

struct watcher *watcher_of(const struct link *in_watchers);

void watcher_start(struct watchers *watchers, struct watch *watch);
void watchers_end(struct watchers *watchers);

/* The operations of the same names, for a watch that watcher_start() was given. */
void watcher_unwatch(struct watch *watch);
bool watcher_subscribe(struct watch *watch, const char *uri);
void watcher_unsubscribe(struct watch *watch, const char *uri);

/*
 * Changes in quick succession become one notification of each kind. The backend's tick sends them,
 * by calling watchers_announce(). `changes` is a set of enum change.
 */
void watchers_note_change(struct watchers *watchers, unsigned changes);
void watcher_note_change(struct watcher *watcher, unsigned changes);
void watchers_announce(struct backend *backend);
