/* Which client postern is at each service's authorization server. A service has one at a time. */
#pragma once

#include "store/vault/values.h"

struct upstream_client_row {
    const char *issuer;
    const char *client_id;
    const char *redirect_uri;
    struct slice registration; /* absent for a given client, or if it does not open */
    int64_t confirmed_at;      /* when read */
};

/* STORE_NOT_FOUND also if it was stored for another upstream origin. */
enum store_result store_find_upstream_client(const struct vault *vault, struct arena *arena,
                                             const struct service *service,
                                             struct upstream_client_row *client);

/* Replaces the service's client. A registration is sealed, and audited. */
enum store_result store_save_upstream_client(const struct vault *vault,
                                             const struct service *service,
                                             const struct upstream_client_row *client);

/* Does nothing if the service has another client by now. */
enum store_result store_forget_upstream_client(struct store *store, const char *service,
                                               const char *client_id);
