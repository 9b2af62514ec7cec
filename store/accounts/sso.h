/* What single sign-on remembers for a short while: sign-ins under way, and cached documents. */
#pragma once

#include "core/base/arena.h"
#include "core/crypto/digest.h"
#include "store/store.h"

struct sso_attempt {
    struct digest hash;
    const char *next;           /* where the browser goes once it is signed in */
    int64_t signed_in_after_ms; /* as in struct authorization */
    bool has_ended;             /* it was spent or has expired */
    unsigned status;            /* if it failed */
    const char *problem;        /* likewise; or else NULL */
};

/*
 * Anyone may begin an attempt, so at the limit the oldest are deleted, starting with those from the
 * same `network`.
 */
enum store_result store_begin_sso_attempt(struct store *store, const struct sso_attempt *attempt,
                                          const char *network, int64_t seconds);

/* Reads `hash` and sets the rest. An attempt is still found for an hour after it has ended. */
enum store_result store_find_sso_attempt(struct store *store, struct arena *arena,
                                         struct sso_attempt *attempt);

/* STORE_OK for the first caller alone. */
enum store_result store_spend_sso_attempt(struct store *store, struct sso_attempt *attempt);

/* Saves `status` and `problem`. */
enum store_result store_fail_sso_attempt(struct store *store, struct sso_attempt *attempt);

/* One of each kind is kept. */
struct sso_document {
    const char *kind;
    const char *url;
    const char *body;
    int64_t fresh_seconds;
};

/* Reads `kind` and `url`, and sets `body`. STORE_NOT_FOUND unless it is fresh. */
enum store_result store_find_sso_document(struct store *store, struct arena *arena,
                                          struct sso_document *document);
enum store_result store_save_sso_document(struct store *store, struct sso_document *document);
