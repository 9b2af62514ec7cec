/*
 * The checks of Web Authentication Level 3 §7 that need no stored state, for ES256, RS256 and
 * EdDSA. Attestation is "none", so the public key is taken as the browser's getPublicKey() gives
 * it, and no CBOR is read.
 */
#pragma once

#include "core/base/arena.h"

/* The RP ID of a server at this host: "localhost" for loopback, and NULL for another address. */
const char *webauthn_rp_id(const char *host);

struct relying_party {
    const char *id;
    const char *origin;
};

struct webauthn_response {
    struct slice client_data;
    struct slice authenticator_data;
    struct slice public_key; /* SubjectPublicKeyInfo; for an assertion, the stored one */
    struct slice signature;  /* of an assertion */
};

struct webauthn_facts {
    const char *challenge; /* in base64url. The caller must check it */
    bool verified_user;
    int64_t counter;
    struct slice credential_id; /* of a registration */
};

/* §7.1 and §7.2. Each returns NULL, or what is wrong. */
const char *webauthn_check_registration(struct arena *arena, const struct relying_party *party,
                                        const struct webauthn_response *response,
                                        struct webauthn_facts *facts);
const char *webauthn_check_assertion(struct arena *arena, const struct relying_party *party,
                                     const struct webauthn_response *response,
                                     struct webauthn_facts *facts);
