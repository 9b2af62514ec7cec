/*
 * The identity provider of the scenarios with ID-JAGs and workloads. It has a key of its own,
 * which no control rotates, and one endpoint: the token exchange of faults/grants.c.
 */
#pragma once

#include "app/lab/lab.h"

#define PROVIDER_ISSUER "https://idp.example"
#define PROVIDER_TOKEN_PATH "/lab/idp/token"
#define PROVIDER_WORKLOAD "spiffe://lab.example/workload"

#define TOKEN_EXCHANGE_GRANT "urn:ietf:params:oauth:grant-type:token-exchange"

/* Before the server opens: makes the provider that of `policy`, for ID-JAGs alone. */
void provider_configure(struct lab *lab, struct policy *policy);

/* Makes the key, once the lab has its directory. */
bool provider_open(struct lab *lab, const struct log *log, struct error *error);

/* Signs `claims`, which it takes over and completes. NULL on failure. */
const char *provider_sign(struct lab *lab, struct arena *arena, const char *type, json_t *claims);

/* Gives the credentials of these scenarios new tokens. */
void provider_renew_credentials(struct lab *lab);
