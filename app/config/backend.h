/* Reads a service's backend: a command, an upstream or the notes. Private to this folder. */
#pragma once

#include "app/config/config.h"
#include "app/config/expand.h"

/* The members of an entry that describe its backend. One that was not given has no name. */
struct backend_items {
    struct item builtin;
    struct item command;
    struct item arguments;
    struct item environment;
    struct item environment_file;
    struct item directory;
    struct item url;
    struct item headers;
    struct item type;
    struct item ca_file;
    struct item era;
    struct item transport;
    struct item transport_type;
    struct item isolation;
    struct item run_as;
    struct item sandbox_enabled;
    struct item sandbox;
    struct item secrets;
    struct item oauth;
};

struct backend_settings backend_defaults(void);

/*
 * A fault that may go away, such as an unset variable, is not an error. It is recorded in the
 * backend's `problem`.
 */
bool backend_read(struct reader *reader, const struct item *entry,
                  const struct backend_items *items, struct backend_settings *backend);

/* read_text() and expand_text(), for a setting that is the same for every user. */
bool read_expanded(struct reader *reader, const struct item *item, struct expansion *expansion,
                   const char **text);

bool backend_from_command_line(struct arena *arena, struct strings command, const char *upstream,
                               struct backend_settings *backend, struct error *error);

/* fingerprint.c */
const char *backend_fingerprint(struct arena *arena, const struct service *service);

/*
 * data_access.c: fails if the command's arguments would give the child access to the data
 * directory, the configuration or `key_file`, which may be NULL.
 */
bool backend_check_data_access(const struct service *service, const struct config_options *options,
                               const char *key_file, bool from_command_line, struct error *error);
