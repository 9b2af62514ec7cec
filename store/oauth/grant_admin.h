/* Listing and revoking grants and tokens, for the command line and the pages. */
#pragma once

#include "core/base/arena.h"
#include "core/policy/principal.h"
#include "store/store.h"

enum grant_selection {
    GRANTS_ALL,
    GRANTS_OF_CLIENTS,
    GRANTS_PERSONAL,
};

/* Every member may be zero. */
struct grant_filter {
    const char *user; /* the name */
    const char *client_id;
    const char *service;
    enum grant_selection selection;
    int64_t before; /* a grant's id */
    int64_t limit;
};

struct grant_entry {
    int64_t id;
    const char *user;      /* NULL for a machine client */
    const char *client_id; /* NULL for a personal token, as are the next three */
    const char *client_name;
    const char *client_kind;
    const char *redirect_uri; /* NULL for a machine client too */
    const char *label;        /* of a personal token, or NULL */
    const char *flow;         /* device, id-jag or workload; NULL for the others */
    const char *service;
    const char *scope;
    int64_t created_at;
    int64_t last_used_at; /* 0 for never */
    int64_t expires_at;   /* of its last token, unless it is refreshed first */

    /* What decides, with the policy, whether its tokens work today. */
    struct principal principal;
    const char *binding;
    bool user_disabled;
    bool client_disabled;
    struct grant_entry *next;
};

/* Those that have a live token, newest first. */
enum store_result store_list_grants(struct store *store, struct arena *arena,
                                    const struct grant_filter *filter, struct grant_entry **first);

/* Sets `entry` to the grant, with or without a live token, or else to NULL. */
enum store_result store_find_grant_entry(struct store *store, struct arena *arena, int64_t id,
                                         struct grant_entry **entry);

struct token_entry {
    int64_t id;
    const char *kind;
    int64_t grant_id;
    const char *user;
    const char *client_id;
    const char *label;
    const char *service;
    const char *scope;
    int64_t issued_at;
    int64_t expires_at;
    const char *dpop_jkt; /* NULL for a bearer token */
    struct token_entry *next;
};

/* The live ones, newest first. Only the user, the client and the service of `filter` apply. */
enum store_result store_list_tokens(struct store *store, struct arena *arena,
                                    const struct grant_filter *filter, struct token_entry **first);

/*
 * Audited with its `actor` (store/audit/actor.h). STORE_NOT_FOUND if there is no such grant, or if
 * `owner_id` is not NULL and it is not that user's.
 */
enum store_result store_revoke_grant(struct store *store, int64_t id, const char *owner_id,
                                     const char *actor);

/* Revokes the token's whole grant, from which it could otherwise be replaced. */
enum store_result store_revoke_token(struct store *store, int64_t id, const char *actor);
