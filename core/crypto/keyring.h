/*
 * The ES256 signing keys. The newest signs; the store knows which older ones still have live
 * tokens. Each use first looks for a rotation by another process. Safe on any thread.
 */
#pragma once

#include "core/base/arena.h"
#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/base/log.h"
#include "core/crypto/key_storage.h"

struct keyring;

/* Takes over `source`, and creates the first key if there is none. NULL on failure. */
struct keyring *keyring_from(struct key_storage *source, const struct clock *clock,
                             const struct log *log, struct error *error);

/* The same, for the files in DIRECTORY/keys. */
struct keyring *keyring_open(const char *directory, const struct clock *clock,
                             const struct log *log, struct error *error);
void keyring_close(struct keyring *keyring);

struct signed_token {
    const char *text; /* compact JWS; NULL if signing failed */
    const char *key_id;
};

/* `type` becomes the header's "typ", and `claims` is a JSON object. */
struct signed_token keyring_sign(struct keyring *keyring, struct arena *arena, const char *type,
                                 struct slice claims);

/* For the event loop: it asks no remote source, and relies on the last keyring_refresh(). */
struct signed_token keyring_sign_at_once(struct keyring *keyring, struct arena *arena,
                                         const char *type, struct slice claims);
void keyring_refresh(struct keyring *keyring);

/* Whether keyring_sign_at_once() would use this key. */
bool keyring_signs_with(struct keyring *keyring, const char *key_id);

struct public_key {
    const char *id;
    int64_t created_at;
    json_t *jwk;
};

struct public_keys {
    const struct public_key *items; /* newest first */
    size_t count;                   /* at least 1 */
};

struct public_keys keyring_public_keys(struct keyring *keyring, struct arena *arena);

/* Creates a key, which signs from now on. */
bool keyring_rotate(struct keyring *keyring, struct error *error);

/* Deletes a key that no longer signs. */
bool keyring_remove(struct keyring *keyring, const struct public_key *key, struct error *error);
