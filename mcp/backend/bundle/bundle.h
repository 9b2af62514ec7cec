/*
 * A bundle's backend, and what it remembers of each client. A bundle is a client of its members'
 * backends, as a front is. It asks a member only on behalf of a caller who holds a scope of that
 * member, and with no scope but that member's.
 */
#pragma once

#include "mcp/backend/base/watcher.h"

struct bundle {
    struct backend backend;
    struct arena arena;
    struct slice server_info;
    struct list fanouts;
    struct map clients_by_owner;
    struct list clients;
    uint64_t warns_at; /* no sooner, of a resource that two members have */
};

/* One user's client. It is forgotten once it has no watch and has been idle for idleSeconds. */
struct bundle_client {
    struct link link;
    struct buffer owner;
    uint64_t used_at;
    struct watchers watchers;
    struct list members;    /* of struct member_record */
    struct holding holding; /* of their claims */
};

/* What one member has told one client. */
struct member_record {
    struct link link;

    /* See claims.h. */
    struct buffer claims;
    struct buffer templates;
    struct buffer links;
    uint64_t surveyed_at; /* 0 if it has to be asked again */
    bool missed_survey;   /* it failed or was late, when it was last asked */
    bool lacks_resources;
    bool takes_subscriptions;

    /* The lists that went to the client without this member, as a set of enum change. */
    unsigned left_out;
    uint64_t left_out_since;
    uint64_t probe_at;   /* when to see whether it is back; 0 once the client has been told so */
    uint64_t late_until; /* it kept a list waiting, so until then lists hardly wait for it */

    char name[];
};

/* Both make the record if there is none. It lasts at least until the bundle's next tick. */
struct bundle_client *bundle_client(struct bundle *bundle, const struct principal *principal);
struct member_record *bundle_record(struct bundle_client *client, const char *member);

/* When to try again what has been failing `since` then. The longer that is, the later. */
uint64_t bundle_retry_at(const struct bundle *bundle, uint64_t since);

/* Sets when the member is probed next. */
void bundle_probe_later(struct bundle *bundle, struct member_record *record);

/* Forgets the idle clients, or all. No watch may be left for the second. */
void bundle_forget_idle_clients(struct bundle *bundle);
void bundle_forget_clients(struct bundle *bundle);

/* A bundle's caller, as a caller of one member. False if it holds no scope of that member. */
bool bundle_member_caller(struct arena *arena, const struct caller *caller,
                          const struct service *member, struct caller *own);

/* Puts a member's question to the bundle's client, which may have left meanwhile. */
void bundle_pass_question(struct sink *client, struct question *question);
