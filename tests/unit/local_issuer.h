/*
 * An issuer of ID-JAGs and of a workload's tokens, for a local_server. Its key is put straight into
 * the server's cache, so nothing is fetched.
 */
#pragma once

#include "tests/unit/local_server.h"
#include "tests/unit/proof_key.h"

#define ISSUER_URL "https://issuer.test"
#define ISSUER_SETTINGS                                                                            \
    "\"sso\": {\"issuer\": \"" ISSUER_URL "\", \"clientId\": \"postern\", \"idJag\": true,"        \
    " \"allow\": [\"subject:alice\", \"subject:bob\"]}"

#define ISSUER_APP "app" /* the client for ID-JAGs */
#define ISSUER_APP_SECRET "secret"
#define ISSUER_WORKLOAD "job" /* both its client's id and its subject */

/* Also adds the two clients. The workload may read `service`. */
struct proof_key local_issuer_new(struct local_server *local, struct arena *arena,
                                  const char *service);

const char *local_issuer_sign(const struct proof_key *key, struct arena *arena, bool is_id_jag,
                              struct slice claims);
