/* A client as the endpoints see it, whether registered, published or added by an admin. */
#pragma once

#include "authz/authz.h"
#include "authz/oauth_error.h"
#include "store/oauth/clients.h"

struct client {
    const char *id;
    enum client_kind kind;
    const char *name;             /* NULL if it gave none; holds no hidden character */
    const char *host;             /* of a CLIENT_CIMD's id: the one thing verified about it */
    struct strings redirect_uris; /* all usable; none for a client that acts for no user */

    bool is_public;                   /* may come without credentials */
    const struct digest *secret_hash; /* NULL if it has no secret */
    const json_t *keys;               /* for private_key_jwt it has this JWK Set, */
    const char *keys_uri;             /* or this; else both are NULL */
    bool refreshes;
    bool always_uses_dpop;        /* RFC 9449 §5.2 */
    bool always_pushes;           /* RFC 9126 §6 */
    bool is_device;               /* by `client add --device` */
    const char *service;          /* of a machine client; otherwise NULL */
    const char *scope;            /* likewise */
    const char *service_identity; /* likewise */
    struct workload workload;     /* if it has an issuer, `keys` and `keys_uri` are that issuer's */
};

/*
 * The client of a new authorization request. Unknown, disabled and refused clients are
 * invalid_client. A metadata document may have to be fetched: if `response->moved` is set
 * afterwards, the handler returns at once and is run again on LANE_OUTBOUND.
 */
struct oauth_error client_resolve(struct authz *authz, const struct http_request *request,
                                  struct http_response *response, const char *client_id,
                                  struct client *client);

/*
 * The client of an authorization that began with `redirect_uri`, under today's metadata and policy.
 * The caller checks that the URI is still among its own. Never fetches and never moves.
 */
struct oauth_error client_resume(struct authz *authz, const struct http_request *request,
                                 const char *client_id, const char *redirect_uri,
                                 struct client *client);

/* For any other request: the client as it was last resolved. Never fetches and never moves. */
struct oauth_error client_find(struct authz *authz, const struct http_request *request,
                               const char *client_id, struct client *client);

/* Anyone can send a user code to a victim, so the grant is closed unless an admin opened it. */
struct oauth_error client_check_device_grant(const struct policy *policy,
                                             const struct client *client);

/* Whether an administrator gave it a service, for which it may get and introspect tokens. */
bool client_is_machine(const struct client *client);

/* A machine client's service. NULL if that is gone, or its name now stands for another backend. */
const struct service *client_service(const struct policy *policy, const struct client *client);
