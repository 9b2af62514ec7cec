/*
 * The values of connections, sealed on the way in and opened on the way out. A value is bound to
 * its user, service, kind, name and destination, so a row that is copied or edited opens for
 * nobody.
 */
#pragma once

#include "store/vault/connections.h"
#include "store/vault/vault.h"

struct connection {
    const char *user_id;
    const char *service;
    const char *destination;
};

struct connection connection_of(const char *user_id, const struct service *service);

struct connection_value {
    const char *name;   /* of a secret; NULL for the upstream's tokens */
    struct slice value; /* NUL-terminated when read */
    int64_t serial;     /* when read: tells one login or typed value from the next */
    int64_t version;    /* when read: counts store_connection_swap() */
};

/*
 * Stores all the values or none, replacing those of the same names. `actor` is a user's name, or
 * NULL for the command line. STORE_NOT_FOUND if the user is gone or disabled. STORE_CONFLICT if
 * another key has sealed values since the vault was opened.
 */
enum store_result store_connection_put(const struct vault *vault,
                                       const struct connection *connection,
                                       const struct connection_value *values, size_t count,
                                       const char *actor);

/* Takes the `name` and fills in the rest. STORE_CONFLICT if the row does not open. */
enum store_result store_connection_read(const struct vault *vault, struct arena *arena,
                                        const struct connection *connection,
                                        struct connection_value *value);

/*
 * Makes the caller the only one, of all processes, that may refresh the value as it was `read`, for
 * `milliseconds`. STORE_CONFLICT if somebody else has the claim, or the value has changed or gone.
 */
enum store_result store_connection_claim(struct store *store, const struct connection *connection,
                                         const struct connection_value *read, int64_t milliseconds);

/* Gives up a claim, and leaves the value as it is. */
enum store_result store_connection_release(struct store *store, const struct connection *connection,
                                           const struct connection_value *read);

/*
 * Replaces the value if it is still as it was `read`, and ends any claim; otherwise STORE_CONFLICT.
 * The user's instances go on, and nothing is audited.
 */
enum store_result store_connection_swap(const struct vault *vault,
                                        const struct connection *connection,
                                        const struct connection_value *read, struct slice value);

/* For store/vault/ alone: vault_unseal() for the value `name` of this connection. */
struct slice connection_unseal(const struct vault *vault, struct arena *arena,
                               const struct connection *connection, const char *name,
                               struct slice sealed);
