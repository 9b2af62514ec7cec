/* What a service needs from each of its users: secrets that they type, or a login upstream. */
#pragma once

#include "core/base/text.h"

#define SECRETS_MAX 16
#define SECRET_BYTES_MAX 16384

#define CONNECT_PATH "/connect/"
#define CONNECT_CALLBACK_PATH "/connect/callback"
#define OAUTH_CLIENT_PATH "/oauth-client.json"

/* One ${secret:NAME}. */
struct secret_setting {
    const char *name;
    const char *label; /* NULL if "secrets" gives none */
    const char *help;  /* likewise */
};

/* The setting `oauth`. */
struct upstream_oauth {
    bool enabled;
    const char *client_id;     /* NULL: postern identifies or registers itself */
    const char *client_secret; /* NULL for a public client */
    struct strings scopes;     /* none: those that the upstream asks for */

    /* Each of these may be NULL. */
    const char *auth_method; /* how the secret is sent */
    const char *issuer;
    const char *metadata_url;
    const char *authorization_url; /* given together with the next, or not at all */
    const char *token_url;
    const char *registration_url;
    const char *audience;
    bool registers; /* even where postern's metadata document would do */
};

struct connection_settings {
    /* A digest of the command line or the upstream's origin. NULL if there are no connections. */
    const char *destination;
    const struct secret_setting *secrets;
    size_t secret_count;
    struct upstream_oauth oauth;
};

/* NULL if the service uses no such secret. */
const struct secret_setting *connection_secret_named(const struct connection_settings *settings,
                                                     const char *name);
struct strings connection_secret_names(struct arena *arena,
                                       const struct connection_settings *settings);

/*
 * Removes what copying and pasting leaves around a value. Returns why the rest cannot be a secret,
 * to follow "the value", or NULL if it can.
 */
const char *secret_clean(struct slice *value, bool for_header);
