/* The keys of those whose assertions we accept: workloads' issuers and the OpenID provider. */
#pragma once

#include "core/base/arena.h"
#include "store/store.h"

struct issuer_keys {
    const char *url;    /* of the issuer's metadata, or of its JWK Set */
    const char *issuer; /* as its metadata spells it, or NULL */
    const char *keys;   /* a JWK Set, or NULL */
    int64_t fresh_until;
    int64_t tried_at;
    const char *problem; /* of the last fetch, or NULL */
    int64_t misses;      /* fetches in a row that verified nothing */
};

/* Reads `url`. Sets the rest, unless that was never tried. */
enum store_result store_find_issuer_keys(struct store *store, struct arena *arena,
                                         struct issuer_keys *keys);
enum store_result store_save_issuer_keys(struct store *store, struct issuer_keys *keys);
