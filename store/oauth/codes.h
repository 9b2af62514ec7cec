/* Authorization codes, and the consent that they carry. */
#pragma once

#include "store/oauth/grants.h"
#include "store/oauth/single_use.h"

/* What a user allowed. Redeeming its code turns it into a grant. */
struct approval {
    const char *user_id;
    const char *client_id;
    const char *service; /* the name */
    const char *binding;
    const char *scope;
    const char *redirect_uri;        /* as the request spelled it, port included */
    const char *challenge;           /* S256 */
    int64_t pending_limit;           /* of the user's unredeemed codes; the oldest beyond it go */
    bool remembered;                 /* the user was not asked this time */
    const char *withdrawn;           /* scopes to take from the client's earlier grants, or NULL */
    const char *dpop_jkt;            /* the key that must redeem the code, or NULL */
    const struct single_use *pushed; /* the request, if it came through /par */
};

/*
 * Stores `code`, which lives 60 seconds, and audits "consent.granted" or "consent.remembered".
 * Storing a code that is still waiting changes nothing. STORE_CONFLICT if the code has been
 * redeemed, if the consent to be remembered has just been withdrawn, or if a pushed request has
 * had its code. STORE_NOT_FOUND if the user or the client is gone or disabled.
 */
enum store_result store_create_code(struct store *store, struct arena *arena,
                                    const struct approval *approval, const char *code);

/* Space-separated scopes, which may repeat; empty if there are none. */
struct past_consent {
    const char *scope;         /* of this user's live grants to this client for this service */
    const char *scope_for_uri; /* of those among them that have exactly this redirect URI */
};

/* Reads `user_id`, `client_id`, `service`, `binding` and `redirect_uri`. */
enum store_result store_find_consent(struct store *store, struct arena *arena,
                                     const struct approval *approval, struct past_consent *consent);

struct stored_code {
    struct grant grant; /* that redeeming it creates; its id is 0 */
    const char *redirect_uri;
    const char *challenge;
    const char *dpop_jkt;
    bool redeemed;
};

/* Finds an expired or redeemed code too, but none of a disabled user. */
enum store_result store_find_code(struct store *store, struct arena *arena,
                                  const struct digest *hash, struct stored_code *code);
