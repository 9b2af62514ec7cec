/* Client metadata (RFC 7591 §2), whether registered, published or given by an administrator. */
#pragma once

#include "authz/oauth_error.h"
#include "store/oauth/clients.h"

#define DEVICE_CODE_GRANT "urn:ietf:params:oauth:grant-type:device_code"

/*
 * Checks `given` and makes of it the metadata that takes effect: defaults filled in, and without
 * the members, grant types and redirect URIs that we do not support. `given` must be an object.
 */
struct oauth_error client_metadata_accept(struct arena *arena, const json_t *given,
                                          enum client_kind kind, json_t **effective);

/* The strings of an array member. */
struct strings client_metadata_list(struct arena *arena, const json_t *metadata, const char *name);

bool client_metadata_needs_secret(const json_t *effective);

/* Whether `client add --device` made it. */
bool client_metadata_is_device(struct strings grant_types, enum client_kind kind);

/* Sets the name and the metadata of `client`. */
void client_metadata_store(struct arena *arena, const json_t *effective,
                           struct stored_client *client);

/* A new secret, to be shown once. `hash` is set to what may be stored. */
const char *client_secret_new(struct arena *arena, const char *prefix, const struct digest **hash);
