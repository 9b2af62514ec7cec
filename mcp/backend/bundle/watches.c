#include "mcp/backend/bundle/watches.h"

#include "mcp/backend/backends.h"
#include "mcp/backend/bundle/claims.h"
#include "mcp/backend/bundle/survey.h"

#include <stdlib.h>

struct bundle_watch {
    struct bundle *bundle;
    struct bundle_client *client;
    struct watcher *watcher;
    struct caller caller; /* the front's, under the bundle's own policy, which this retains */
    struct list members;
    struct map routes;     /* from each URI that a member was given to its member_watch */
    struct fanout *survey; /* for the other URIs; or NULL */
    size_t survey_open;    /* its open parts, when the URIs were last routed */
    uint64_t survey_at;    /* of the next survey; 0 if none is wanted */
    uint64_t wanted_since; /* the last reason for one, other than a member that missed one */
};

struct member_watch {
    struct link link;
    struct bundle_watch *whole;
    struct member_record *record;
    struct arena arena; /* holds the caller's scope */
    struct watch watch;
    struct lookup probe;
    struct deferred release;
};

static struct bundle_watch *whole_of(const struct watch *watch)
{
    return ((struct watcher *)watch->backend_state)->kind_state;
}

static struct member_watch *member_at(const struct link *link)
{
    return CONTAINER_OF(link, struct member_watch, link);
}

static struct member_watch *find(const struct bundle_watch *whole, const char *member)
{
    LIST_EACH (link, &whole->members)
        if (text_equal(member_at(link)->record->name, member))
            return member_at(link);
    return NULL;
}

static const char *uri_at(const struct link *link)
{
    return CONTAINER_OF(link, struct uri_entry, link)->uri;
}

static void want_survey(struct bundle_watch *whole)
{
    whole->survey_at = whole->wanted_since = backend_now(&whole->bundle->backend);
}

static void route(struct bundle_watch *whole, const char *uri)
{
    if (map_get(&whole->routes, slice_of(uri)))
        return;
    const struct bundle_member *owner = claims_find_uri(whole->bundle, &whole->caller, uri);
    if (!owner)
        owner = claims_sole_holder(whole->bundle, &whole->caller);
    struct member_watch *member = owner ? find(whole, owner->service->name) : NULL;
    if (member && member->record->takes_subscriptions) {
        map_put(&whole->routes, slice_of(uri), member);
        backends_subscribe(&member->watch, uri);
    }
}

static void route_all(struct bundle_watch *whole)
{
    LIST_EACH (link, &whole->watcher->uris.entries)
        route(whole, uri_at(link));
}

static void note_changes(struct bundle_watch *whole, unsigned changes)
{
    watcher_note_change(whole->watcher, changes);
    if (changes & CHANGE_RESOURCES)
        want_survey(whole);
}

static struct sink *client_sink(struct sink *sink)
{
    return &CONTAINER_OF(sink, struct member_watch, watch.sink)->whole->watcher->watch->sink;
}

/* Changes of several members in quick succession become one notification. */
static void notify(struct sink *sink, const char *method, struct slice params)
{
    struct member_watch *member = CONTAINER_OF(sink, struct member_watch, watch.sink);
    unsigned change = change_announced_by(method);
    if (change == CHANGE_RESOURCES)
        member->record->surveyed_at = 0;
    if (change)
        note_changes(member->whole, change);
    else
        client_sink(sink)->notify(client_sink(sink), method, params);
}

static void ask(struct sink *sink, struct question *question)
{
    bundle_pass_question(client_sink(sink), question);
}

static void withdraw(struct sink *sink, struct question *question)
{
    client_sink(sink)->withdraw(client_sink(sink), question);
}

static void release_member(struct deferred *deferred)
{
    struct member_watch *member = CONTAINER_OF(deferred, struct member_watch, release);
    arena_free(&member->arena);
    free(member);
}

static void drop(struct member_watch *member)
{
    struct bundle_watch *whole = member->whole;
    list_remove(&member->link);
    LIST_EACH (link, &whole->watcher->uris.entries)
        if (map_get(&whole->routes, slice_of(uri_at(link))) == member)
            map_remove(&whole->routes, slice_of(uri_at(link)));
    backends_forget(&member->probe);
    backends_unwatch(&member->watch);
    backend_defer(&whole->bundle->backend, &member->release, release_member);
}

static void stop_survey(struct bundle_watch *whole)
{
    if (!whole->survey)
        return;
    fanout_stop(whole->survey);
    whole->survey = NULL;
    want_survey(whole);
}

/* Whether the member is still the caller's, with the backend that it had. */
static bool still_serves(const struct member_watch *member)
{
    const struct caller *caller = &member->whole->caller;
    const struct bundle_member *now = service_member_named(caller->service, member->record->name);
    struct arena arena = {0};
    struct caller own;
    bool serves = now && bundle_member_caller(&arena, caller, now->service, &own) &&
                  text_equal(now->service->backend.fingerprint,
                             member->watch.caller.service->backend.fingerprint);
    arena_free(&arena);
    return serves;
}

/* Returns whether that began a watch on the member. */
static bool watch_member(struct bundle_watch *whole, const struct service *service)
{
    const struct watch *front = whole->watcher->watch;
    struct arena arena = {0};
    struct caller caller;
    if (!bundle_member_caller(&arena, &whole->caller, service, &caller))
        return false;
    struct member_watch *member = find(whole, service->name);
    bool is_new = !member;
    if (is_new) {
        member = memory_new(sizeof(*member));
        member->whole = whole;
        member->record = bundle_record(whole->client, service->name);
        member->watch.changes = ALL_CHANGES;
        list_append(&whole->members, &member->link);
    }
    arena_free(&member->arena);
    member->arena = arena;
    member->watch.caller = caller;
    member->watch.log_level = front->log_level;
    member->watch.sink = (struct sink){notify, front->sink.ask ? ask : NULL, withdraw};
    backends_watch(whole->bundle->backend.all, &member->watch);
    return is_new;
}

/* Brings the members' watches in line with the front's. Returns whether the members changed. */
static bool follow(struct bundle_watch *whole)
{
    const struct backend *backend = &whole->bundle->backend;
    const struct policy *former = whole->caller.policy;
    stop_survey(whole);
    whole->caller = whole->watcher->watch->caller;
    whole->caller.policy = policy_retain(backend->policy);
    whole->caller.service = backend->service;
    bool changed = false;
    LIST_EACH (link, &whole->members) {
        if (still_serves(member_at(link)))
            continue;
        member_at(link)->record->surveyed_at = 0;
        drop(member_at(link));
        changed = true;
    }
    for (size_t i = 0; i < backend->service->member_count; i++)
        changed |= watch_member(whole, backend->service->members[i].service);
    policy_release(former);
    return changed;
}

void watches_follow_reload(struct watch *watch)
{
    if (follow(whole_of(watch)))
        note_changes(whole_of(watch), ALL_CHANGES);
}

void watches_watch(struct bundle *bundle, struct watch *watch)
{
    if (watch->backend_state) {
        watches_follow_reload(watch);
        return;
    }
    struct bundle_watch *whole = memory_new(sizeof(*whole));
    whole->bundle = bundle;
    whole->client = bundle_client(bundle, &watch->caller.principal);
    watcher_start(&whole->client->watchers, watch);
    whole->watcher = watch->backend_state;
    whole->watcher->kind_state = whole;
    follow(whole);
}

void watches_unwatch(struct watch *watch)
{
    struct bundle_watch *whole = whole_of(watch);
    stop_survey(whole);
    LIST_EACH (link, &whole->members)
        drop(member_at(link));
    watcher_unwatch(watch);
    policy_release(whole->caller.policy);
    free(whole);
}

bool watches_subscribe(struct watch *watch, const char *uri)
{
    if (!watcher_subscribe(watch, uri))
        return false;
    route(whole_of(watch), uri);
    want_survey(whole_of(watch));
    return true;
}

void watches_unsubscribe(struct watch *watch, const char *uri)
{
    struct bundle_watch *whole = whole_of(watch);
    struct member_watch *member = map_get(&whole->routes, slice_of(uri));
    map_remove(&whole->routes, slice_of(uri));
    if (member)
        backends_unsubscribe(&member->watch, uri);
    watcher_unsubscribe(watch, uri);
}

void watches_each(struct bundle *bundle, void (*visit)(struct watch *watch))
{
    LIST_EACH (link, &bundle->clients) {
        const struct bundle_client *client = CONTAINER_OF(link, struct bundle_client, link);
        LIST_EACH (watching, &client->watchers.list)
            if (watcher_of(watching)->watch)
                visit(watcher_of(watching)->watch);
    }
}

static void probed(struct lookup *lookup, const struct catalogue *catalogue,
                   const struct rpc_error *error)
{
    (void)error;
    struct member_watch *member = CONTAINER_OF(lookup, struct member_watch, probe);
    struct member_record *record = member->record;
    if (!catalogue) {
        bundle_probe_later(member->whole->bundle, record);
        return;
    }
    record->probe_at = record->late_until = record->surveyed_at = 0;
    LIST_EACH (link, &member->whole->client->watchers.list) {
        const struct watch *watch = watcher_of(link)->watch;
        if (watch && find(whole_of(watch), record->name))
            note_changes(whole_of(watch), record->left_out);
    }
}

static void surveyed(struct fanout *fanout, const char *why)
{
    struct bundle_watch *whole = fanout->data;
    whole->survey = NULL;
    if (why)
        return;
    survey_end(fanout);
    LIST_EACH (link, &fanout->parts)
        if (part_of(link)->state != PART_DONE && whole->survey_at == 0)
            whole->survey_at = bundle_retry_at(whole->bundle, whole->wanted_since);
    route_all(whole);
}

static bool has_surveyed_enough(struct fanout *fanout)
{
    return fanout_age_ms(fanout) >= SURVEY_LONGEST_MS;
}

static void probe_members(struct bundle_watch *whole)
{
    struct backend *backend = &whole->bundle->backend;
    LIST_EACH (link, &whole->members) {
        struct member_watch *member = member_at(link);
        const struct member_record *record = member->record;
        if (!record->left_out || record->probe_at == 0 || record->probe_at > backend_now(backend) ||
            member->probe.backend_state)
            continue;
        member->probe = (struct lookup){
            .caller = &member->watch.caller, .takes_known_tools = true, .ready = probed};
        backends_look_up(backend->all, &member->probe);
    }
}

static void begin_survey(struct bundle_watch *whole)
{
    whole->survey_at = 0;
    whole->survey_open = 0;
    if (whole->routes.count == whole->watcher->uris.entries.count)
        return;
    struct fanout *fanout = whole->survey = fanout_new(whole->bundle, &whole->caller, surveyed);
    fanout->data = whole;
    fanout->has_waited_enough = has_surveyed_enough;
    survey_begin(fanout, SURVEY_DUE_AND_MISSED);
    fanout_wait(fanout);
}

void watches_tick(struct watch *watch)
{
    struct bundle_watch *whole = whole_of(watch);
    uint64_t now = backend_now(&whole->bundle->backend);
    probe_members(whole);
    if (!whole->survey && whole->survey_at != 0 && whole->survey_at <= now) {
        begin_survey(whole);
    } else if (whole->survey && whole->survey->open != whole->survey_open) {
        /* A member that has answered gets its URIs, however slow the others are. */
        whole->survey_open = whole->survey->open;
        route_all(whole);
    }
}
