#include "mcp/backend/base/watcher.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define COALESCE_MS 25
#define SUBSCRIPTIONS_MAX 256
#define URI_BYTES 4096

struct watcher *watcher_of(const struct link *in_watchers)
{
    return CONTAINER_OF(in_watchers, struct watcher, in_watchers);
}

static void report_uris_changed(struct watchers *watchers)
{
    if (watchers->uris_changed)
        watchers->uris_changed(watchers);
}

void watcher_start(struct watchers *watchers, struct watch *watch)
{
    assert(!watch->backend_state && !watchers->backend->stopped);
    struct watcher *watcher = memory_new(sizeof(*watcher));
    watcher->watchers = watchers;
    watcher->watch = watch;
    watch->backend_state = watcher;
    list_append(&watchers->list, &watcher->in_watchers);
}

static void release(struct deferred *deferred)
{
    struct watcher *watcher = CONTAINER_OF(deferred, struct watcher, release);
    assert(watcher->server_requests.count == 0);
    list_remove(&watcher->in_watchers);
    if (watcher->watchers->one_left)
        watcher->watchers->one_left(watcher->watchers);
    free(watcher);
}

void watcher_unwatch(struct watch *watch)
{
    struct watcher *watcher = watch->backend_state;
    struct watchers *watchers = watcher->watchers;
    watch->backend_state = NULL;
    watcher->watch = NULL;
    list_remove(&watcher->in_announcing);

    bool changed = false;
    LIST_EACH (link, &watcher->uris.entries)
        changed |= uri_set_remove(&watchers->uris, CONTAINER_OF(link, struct uri_entry, link)->uri);
    uri_set_free(&watcher->uris);
    if (changed)
        report_uris_changed(watchers);
    backend_defer(watchers->backend, &watcher->release, release);
}

void watchers_end(struct watchers *watchers)
{
    LIST_EACH (link, &watchers->list) {
        if (watcher_of(link)->watch)
            watcher_unwatch(watcher_of(link)->watch);
    }
    assert(watchers->uris.entries.count == 0);
}

bool watcher_subscribe(struct watch *watch, const char *uri)
{
    struct watcher *watcher = watch->backend_state;
    if (uri_set_has(&watcher->uris, uri))
        return true;
    if (watcher->uris.entries.count >= SUBSCRIPTIONS_MAX || strlen(uri) > URI_BYTES)
        return false;
    uri_set_add(&watcher->uris, uri);
    if (uri_set_add(&watcher->watchers->uris, uri))
        report_uris_changed(watcher->watchers);
    return true;
}

void watcher_unsubscribe(struct watch *watch, const char *uri)
{
    struct watcher *watcher = watch->backend_state;
    if (uri_set_remove(&watcher->uris, uri) && uri_set_remove(&watcher->watchers->uris, uri))
        report_uris_changed(watcher->watchers);
}

void watcher_note_change(struct watcher *watcher, unsigned changes)
{
    struct backend *backend = watcher->watchers->backend;
    if (!watcher->watch || !(watcher->watch->changes & changes))
        return;
    if (backend->announcing.count == 0) {
        backend->announce_at = backend_now(backend) + COALESCE_MS;
        backend_wake(backend, COALESCE_MS);
    }
    if (!watcher->in_announcing.list)
        list_append(&backend->announcing, &watcher->in_announcing);
    watcher->changes |= watcher->watch->changes & changes;
}

void watchers_note_change(struct watchers *watchers, unsigned changes)
{
    LIST_EACH (link, &watchers->list)
        watcher_note_change(watcher_of(link), changes);
}

void watchers_announce(struct backend *backend)
{
    if (backend_now(backend) < backend->announce_at) {
        backend_wake(backend, backend->announce_at - backend_now(backend));
        return;
    }
    for (struct link *link; (link = list_shift(&backend->announcing));) {
        struct watcher *watcher = CONTAINER_OF(link, struct watcher, in_announcing);
        unsigned changes = watcher->changes;
        watcher->changes = 0;
        for (size_t i = 0; i < CHANGE_KINDS && watcher->watch; i++) {
            struct sink *sink = &watcher->watch->sink;
            if (changes & change_kinds[i].change)
                sink->notify(sink, change_kinds[i].notification, SLICE_ABSENT);
        }
    }
}
