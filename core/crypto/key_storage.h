/* Where a keyring's private keys are kept. A key is PKCS #8 in PEM, and is never rewritten. */
#pragma once

#include "core/base/arena.h"
#include "core/base/error.h"

struct stored_key {
    int64_t created_at; /* which also identifies it */
    struct slice pem;
    const char *name; /* for messages */
    struct stored_key *next;
};

/* Embedded in the source's own structure. All of it is safe on any thread. */
struct key_storage {
    bool is_remote; /* its functions wait on the network */

    /* Cheaply gives a number that changes whenever the keys do, or 0 if it cannot tell. */
    bool (*stamp)(struct key_storage *source, int64_t *stamp, struct error *error);
    bool (*list)(struct key_storage *source, struct arena *arena, struct stored_key **first,
                 struct error *error);

    /* If another process took that time just now, its key stays, and is as new as ours. */
    bool (*add)(struct key_storage *source, int64_t created_at, struct slice pem,
                struct error *error);
    bool (*remove)(struct key_storage *source, int64_t created_at, struct error *error);
    void (*close)(struct key_storage *source);
};

/* The files DIRECTORY/keys/SECONDS.pem. NULL if that folder cannot be made. */
struct key_storage *key_folder_open(const char *directory, struct error *error);
