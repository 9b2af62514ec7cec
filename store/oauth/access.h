/* What the gate asks of the database. The event loop asks through mcp/rows/. */
#pragma once

#include "core/crypto/digest.h"
#include "core/policy/principal.h"
#include "store/store.h"

struct access {
    struct principal principal;
    int64_t grant_id;
    const char *service;
    const char *binding;
    const char *scope;
    const char *label;    /* of a personal token, or NULL */
    const char *dpop_jkt; /* of the key that the token is bound to, or NULL */
    int64_t issued_at;    /* of an access token; otherwise 0 */
    int64_t expires_at;
    int64_t last_used_at; /* of the grant; 0 for never */
    int64_t withdrawals;  /* how often one of the grant's tokens was shortened or revoked */
};

bool access_has_expired(const struct access *access, int64_t now);

/*
 * The access or personal token with this hash, expired or not. STORE_NOT_FOUND if there is none,
 * or its user or client is disabled.
 */
enum store_result store_find_access(struct store *store, struct arena *arena,
                                    const struct digest *hash, struct access *access);

/* Likewise for a grant: its own scope, and the latest expiry among its tokens. */
enum store_result store_find_grant_access(struct store *store, struct arena *arena,
                                          int64_t grant_id, struct access *access);

/* Whether its enabled client has a grant with this binding, and with a scope of `service`. */
enum store_result store_has_grant(struct store *store, const struct principal *principal,
                                  const char *binding, const char *service);

/* A number that grows whenever any process takes access away, so open streams need a new look. */
enum store_result store_access_epoch(struct store *store, int64_t *epoch);

/* Queued. */
void store_touch_grant_later(struct store *store, int64_t grant_id);

/* The redirect URIs that a client registered or published. */
enum store_result store_client_redirect_uris(struct store *store, struct arena *arena,
                                             const char *client_id, struct strings *uris);
