/* Calls that the gate refused for want of scope, kept until their user answers them. */
#pragma once

#include "core/base/arena.h"
#include "store/store.h"

struct refusal {
    int64_t grant_id;
    const char *scope; /* what was missing */
    const char *what;  /* the tool's name, or else the method, as the client spelled it */
    int64_t at;

    /* Of the grant and its client, at the time. */
    const char *client_id;
    const char *client_name; /* or NULL */
    const char *client_kind;
    const char *redirect_uri;
    const char *service;
    const char *binding;

    bool grant_works; /* it has a live token, and its client is not disabled */
    struct refusal *next;
};

/*
 * Queued. Keeps the latest for each grant and `scope`, and 32 for a user. A personal token or a
 * machine client has no user to ask, and leaves none.
 */
void store_note_refusal_later(struct store *store, int64_t grant_id, const char *scope,
                              const char *what);

/* The user's refusals of the last day, queued ones included, newest first. */
enum store_result store_list_refusals(struct store *store, struct arena *arena, const char *user_id,
                                      struct refusal **first);

/* Queued. */
void store_forget_refusal_later(struct store *store, const struct refusal *refusal);
