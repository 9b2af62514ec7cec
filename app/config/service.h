/* One entry of "mcpServers" or "resources". Private to this folder. */
#pragma once

#include "app/config/backend.h"

/* Of the name of a service, a scope or a secret. */
#define NAME_BYTES_MAX 64
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

struct stream_settings {
    int64_t stream_after_ms;
    int64_t poll_after_ms;
};

/* The top level's "allow" and "initialScopes", for the services that have none of their own. */
struct service_defaults {
    bool restricted;
    struct strings allow;
    scope_set initial_scopes; /* none if it is not given */
};

struct service_draft {
    struct service service;
    struct scope *scopes; /* service.scopes, while it grows */
    bool allow_data_access;

    /* Kept until the whole entry has been seen, since they depend on one another. */
    struct backend_items backend;
    struct item tool_scopes;
    struct item scope_allow;
    struct item initial_scopes;
    struct item bundle;
    struct strings member_names; /* as `bundle` gives them */
};

/* A notes service of this name, with every default. */
void service_draft_start(struct service_draft *draft, struct arena *arena, const char *name,
                         const struct stream_settings *streams);

/* For an entry that is not switched off. */
bool service_read(struct reader *reader, const struct item *entry,
                  const struct stream_settings *streams, struct service_draft *draft);
bool resource_read(struct reader *reader, const struct item *entry, struct service_draft *draft);

/* What is left of `key` that is safe in a URL and a scope; NULL if nothing is. */
const char *service_name_derive(struct arena *arena, const char *key);
