/* The account and the clients that the lab starts with. */
#pragma once

#include "app/lab/scenario.h"
#include "store/accounts/users.h"

#define FIXTURE_USER "lab"
#define FIXTURE_CLIENT "lab-client"
#define FIXTURE_ENTERPRISE_CLIENT "lab-enterprise"

struct fixtures {
    struct user user;
    const char *password; /* NULL if nobody will be asked for it */
    /* The credentials given to the client under test, with the keys of POSTERN_LAB_CONTEXT. */
    json_t *credentials[CREDENTIALS_COUNT];
    json_t *provider_keys; /* see provider.h */
};

/*
 * Before the server opens: pins the metadata document, which is thus never fetched.
 * `redirect_uris` are accepted besides the usual loopback ones.
 */
bool fixtures_prepare(struct fixtures *fixtures, struct arena *arena, struct policy *policy,
                      struct strings redirect_uris, struct error *error);

/* Adds `user`, whose other members the caller has set, and the clients. */
bool fixtures_store(struct fixtures *fixtures, struct arena *arena, struct store *store,
                    const struct policy *policy, struct error *error);
