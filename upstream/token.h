/* The token endpoint (OAuth 2.1 §3.2) and the revocation endpoint (RFC 7009) of an upstream. */
#pragma once

#include "upstream/login.h"

/* A reply that comes later is lost, and with it a rotated refresh token. */
#define TOKEN_TIMEOUT_MS 15000

struct token_reply {
    enum {
        TOKEN_DOWN, /* no answer, or none that is OAuth's: nothing is known to be wrong */
        TOKEN_REFUSED,
        TOKEN_INVALID_GRANT,
        TOKEN_INVALID_CLIENT,
        TOKEN_OK,
    } result;
    const char *problem; /* NULL for TOKEN_OK */
};

/* With TOKEN_OK, both put the new tokens in `login`. */
struct token_reply upstream_redeem(struct upstream_context *context, struct upstream_login *login,
                                   const char *code);
struct token_reply upstream_refresh(struct upstream_context *context, struct upstream_login *login);

/* Both tokens. The login must have a revocation endpoint. */
struct token_reply upstream_revoke(struct upstream_context *context,
                                   const struct upstream_login *login);

const char *upstream_redirect_uri(const struct upstream_context *context);
