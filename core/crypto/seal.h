/*
 * HMAC-SHA-256 under the data directory's secret. Every use names its `purpose`, which is part
 * of what is signed, so a value made for one use is worthless in another. Safe on any thread.
 */
#pragma once

#include "core/base/arena.h"
#include "core/base/buffer.h"
#include "core/base/error.h"
#include "core/crypto/digest.h"

#define SEALER_KEY_BYTES 32

struct sealer;

/* Loads DIRECTORY/mac.key, creating it on first use. NULL on failure. */
struct sealer *sealer_open(const char *directory, struct error *error);

/* As sealer_open(), where the file should be there already: a missing one is a failure. */
struct sealer *sealer_reopen(const char *directory, struct error *error);
void sealer_close(struct sealer *sealer);

/* The two steps of sealer_open(), for a key in another file. The first fails as file_read() does.
 */
bool sealer_read_key(const char *path, bool may_create, struct buffer *key, struct error *error);
struct sealer *sealer_with_key(struct slice key);

struct digest sealer_mac(const struct sealer *sealer, const char *purpose, struct slice bytes);

/*
 * "PAYLOAD.MAC" in base64url: anyone can read it and nobody can alter it. `binding` is signed
 * but not carried, so the value opens only for whoever presents the same binding, such as its
 * owner's identity. It may be absent.
 */
char *seal(const struct sealer *sealer, struct arena *arena, const char *purpose,
           struct slice binding, struct slice payload);

/* The payload, NUL-terminated, or absent if `sealed` is not what seal() made of these values. */
struct slice unseal(const struct sealer *sealer, struct arena *arena, const char *purpose,
                    struct slice binding, struct slice sealed);
