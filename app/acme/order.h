/* One certificate, from the directory to the download (RFC 8555 §7), by TLS-ALPN-01 (RFC 8737). */
#pragma once

#include "app/acme/client.h"

/* The owner sets all but the last member, and gives the client its key. */
struct acme_order {
    struct acme_client client;
    EVP_PKEY *key; /* of the certificate */

    /* Each returns false to end the order, after acme_client_fail(). */
    bool (*before_placing)(struct acme_order *order); /* what follows counts against rate limits */
    bool (*present)(struct acme_order *order, struct slice pem); /* for the validation to find */
    bool (*pause)(struct acme_order *order, int64_t milliseconds);

    int64_t paused_ms;
};

/* The chain as the authority sent it. Absent on failure, which `client.failure` explains. */
struct slice acme_order_run(struct acme_order *order);
