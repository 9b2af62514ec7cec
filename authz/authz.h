/* The authorization server: what its endpoints share, and their routes. */
#pragma once

#include "core/crypto/keyring.h"
#include "core/crypto/seal.h"
#include "store/store.h"
#include "web/fetch_gate.h"
#include "web/route.h"

/* The context of every handler in authz/. All of it is safe on any thread. */
struct authz {
    struct store *store;
    struct keyring *keyring;
    const struct sealer *sealer;
    const struct clock *clock;
    const struct log *log;
    struct throttle *throttle; /* of sign-in attempts */
    struct recent_forms *recent_forms;
    struct fetch_gate *fetches; /* of URLs that clients supply */
};

/* Metadata, keys, registration, tokens, revocation and introspection. */
struct route_table authz_endpoint_routes(struct authz *authz);

/* Setup, sign-in, authorization and consent. */
struct route_table authz_page_routes(struct authz *authz);
