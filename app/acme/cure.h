/* What an operator can do about an order that failed. */
#pragma once

#define ACME_CURE_UNREACHED                                                                        \
    "check this machine's DNS and its way out to the authority's port; behind a proxy, set "       \
    "outbound.proxy. If the authority is down, wait"
#define ACME_CURE_NO_ANSWER                                                                        \
    "check acme.directory and this machine's clock; for an authority of your own, set acme.caFile"
#define ACME_CURE_NOT_ACME "check that acme.directory is the URL of an ACME directory"
#define ACME_CURE_WAIT "the fault is probably the authority's: wait, and see its status page"
#define ACME_CURE_OPENSSL "check that OpenSSL's configuration allows P-256 and SHA-256"
#define ACME_CURE_FILES                                                                            \
    "make room in the data directory, and give all of it to the account that serves"

/* `type` is the name of an error of RFC 8555 §6.7, such as "rateLimited", or anything else. */
const char *acme_cure_for(const char *type);
