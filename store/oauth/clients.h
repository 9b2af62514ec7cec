/* OAuth clients of every kind. */
#pragma once

#include "core/base/arena.h"
#include "core/crypto/digest.h"
#include "store/store.h"

enum client_kind {
    CLIENT_DYNAMIC,       /* registered itself (RFC 7591), so nothing that it says is verified */
    CLIENT_CIMD,          /* its id is the URL of its metadata, for which that host vouches */
    CLIENT_PREREGISTERED, /* added by an administrator */
};

/* The `iss` and `sub` of the tokens by which a machine client with no secret proves itself. */
struct workload {
    const char *issuer; /* NULL for any other client */
    const char *subject;
    bool may_reuse; /* one token may be presented until it expires */
};

struct stored_client {
    const char *id;
    enum client_kind kind;
    const char *name;
    const char *metadata; /* the effective RFC 7591 metadata, as JSON */
    bool disabled;
    int64_t created_at;
    const struct digest *secret_hash;       /* or NULL */
    const struct digest *registration_hash; /* of its RFC 7592 access token, or NULL */
    const char *service;                    /* of a machine client, or NULL */
    const char *scope;                      /* likewise */
    const char *service_identity; /* likewise: noted by the store when the client is added */
    int64_t fetched_at;           /* of a metadata document; 0 if it was withdrawn */
    int64_t fresh_until;          /* likewise */
    const char *network;          /* the requester's network, or NULL; never read back */
    struct workload workload;
};

/* As the `clients` view spells it. */
const char *client_kind_name(enum client_kind kind);

/*
 * Adds the client, or renews the metadata document of a CLIENT_CIMD. Of the clients that registered
 * themselves and never completed a grant, those beyond `unused_limit` are evicted.
 */
enum store_result store_add_client(struct store *store, const struct stored_client *client,
                                   int64_t unused_limit);

/* Replaces the name, the metadata and the secret, and evicts likewise. */
enum store_result store_update_client(struct store *store, const struct stored_client *client,
                                      int64_t unused_limit);

/* The cached document may no longer start an authorization. Its grants live on. */
enum store_result store_withdraw_document(struct store *store, const char *client_id);

/* Revokes its grants too. */
enum store_result store_remove_client(struct store *store, const char *client_id);

/* Finds a disabled client too. */
enum store_result store_find_client(struct store *store, struct arena *arena, const char *client_id,
                                    struct stored_client *client);

/*
 * The enabled client of this issuer (but for a final slash) and subject, or of several the one for
 * `service`, which may be NULL. STORE_CONFLICT if that does not single one out.
 */
enum store_result store_find_workload(struct store *store, struct arena *arena,
                                      const struct workload *workload, const char *service,
                                      const char **client_id);

/* Oldest first. The client is valid only during the call. */
enum store_result store_each_client(struct store *store,
                                    void (*visit)(void *context, const struct stored_client *),
                                    void *context);
