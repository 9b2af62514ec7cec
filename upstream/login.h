/*
 * One user's login at an upstream, as the vault keeps it. It holds its own client and endpoints, so
 * its tokens go only to the server that issued them, whatever the upstream names later.
 */
#pragma once

#include "upstream/request.h"

#define AUTH_NONE "none"
#define AUTH_BASIC "client_secret_basic"
#define AUTH_POST "client_secret_post"

struct upstream_client {
    const char *id;
    const char *secret; /* NULL with AUTH_NONE */
    const char *method;
    bool is_registered; /* by postern itself, which can do so again */
};

struct upstream_login {
    const char *url; /* of the upstream, which decides what is trusted once the service is gone */
    const char *issuer;
    const char *resource;
    const char *token_endpoint;
    const char *revocation_endpoint; /* or NULL */
    struct upstream_client client;
    const char *scope; /* that was asked for, or NULL */

    /* Until the code is redeemed. */
    const char *verifier;
    const char *next; /* this and the next are the connect page's */
    const char *with;
    bool expects_iss;

    /* From then on. */
    const char *granted; /* the scope, or NULL */
    const char *access_token;
    const char *refresh_token; /* or NULL */
    int64_t refresh_at_ms;     /* both are 0 if the server stated no lifetime */
    int64_t expires_at_ms;
};

struct slice upstream_login_write(struct arena *arena, const struct upstream_login *login);

/* False if `text` is absent, or is not what upstream_login_write() writes. */
bool upstream_login_read(struct arena *arena, struct slice text, struct upstream_login *login);

/* STORE_CONFLICT if the row does not open. `row` is for the operations of store/vault/values.h. */
enum store_result upstream_login_find(const struct upstream_context *context, const char *user_id,
                                      struct upstream_login *login, struct connection_value *row);
