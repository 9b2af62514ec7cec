/* What `serve` last served, so that the other commands need nothing but the data directory. */
#pragma once

#include "core/policy/policy.h"
#include "store/store.h"

struct served {
    const char *name;
    const char *url;
    const char *binding;
    struct strings scopes; /* read first; for a bundle, those of each member in turn */
    /* Holds only `binding`, and what service_scopes_allowed() asks about a user. */
    const struct service *rules;

    const char *destination; /* of its connections; NULL if it has none */
    struct strings secret_names;
    bool is_upstream;
    bool requires_dpop;
};

struct served_list {
    const char *public_url;     /* NULL if `serve` never ran */
    const char *vault_key_file; /* NULL: the one in the data directory */
    const struct served *items;
    size_t count;
};

/* Replaces the record. Nothing of a backend is stored, since that may hold secrets. */
enum store_result store_record_services(struct store *store, const struct policy *policy);
void store_record_services_later(struct store *store, const struct policy *policy);

enum store_result store_list_services(struct store *store, struct arena *arena,
                                      struct served_list *list);
