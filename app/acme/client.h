/* Requests to an ACME authority (RFC 8555 §6): signatures, nonces and errors. They block. */
#pragma once

#include "app/acme/settings.h"
#include "core/base/clock.h"
#include "web/fetch.h"

#include <openssl/evp.h>

#define ACME_RETRY_AFTER_MAX_SECONDS (7 * INT64_C(86400))

struct acme_failure {
    const char *reason;
    const char *cure;
    int64_t retry_after; /* how many seconds the authority asked to be left alone, or 0 */
};

/* For one order. The owner sets the first five members and zeroes the rest. */
struct acme_client {
    struct arena *arena;
    const struct clock *clock;
    const struct acme_settings *settings;
    struct outbound_settings outbound;
    const _Atomic bool *cancelled;

    EVP_PKEY_CTX *signer;
    const char *thumbprint; /* of the account's key */
    json_t *jwk;
    const char *account_url; /* once this is set, requests name it in place of `jwk` */
    const char *new_nonce_url;
    const char *nonce;           /* not used yet, or NULL */
    int64_t authority_time;      /* the last response's Date, or our own time if it had none */
    struct acme_failure failure; /* of the last function that returned false */
};

struct acme_response {
    const json_t *json; /* NULL if the body is no JSON object */
    struct slice body;
    const char *location;
    int64_t retry_after; /* seconds, or 0 */
};

/* False if it is not a P-256 key. */
bool acme_client_use_key(struct acme_client *client, EVP_PKEY *account_key);

/* §7.1.1. It comes before any POST. NULL on failure. */
const json_t *acme_client_read_directory(struct acme_client *client);

/*
 * Succeeds on a 2xx response. `url` is NULL if the authority left it out. `payload` is NULL for a
 * POST-as-GET, and `accept` is NULL for JSON.
 */
bool acme_client_post(struct acme_client *client, const char *url, const json_t *payload,
                      const char *accept, struct acme_response *response);

/* Each sets `failure` and returns false. `problem` is a problem document (§6.7), or NULL. */
bool acme_client_fail(struct acme_client *client, const char *reason, const char *cure);
bool acme_client_fail_with_problem(struct acme_client *client, const char *what,
                                   const json_t *problem);
