/* Builds a policy from the configuration file and the command line, which overrides the file. */
#pragma once

#include "app/acme/settings.h"
#include "core/base/log.h"
#include "core/policy/policy.h"
#include "web/server/listener.h"

/* What flags and POSTERN_* variables said. Anything but the data directory may be missing. */
struct config_options {
    const char *file;
    const char *data_directory;
    const char *database;
    const char *listen;
    const char *public_url;
    const char *tls_certificate;
    const char *tls_key;
    bool acme;
    bool may_use_acme; /* other commands than serve and check ignore the file's "acme" */
    struct strings allow;
    bool sandbox;
    bool bundle;
    bool log_requests;

    /* The service at /mcp. */
    const char *name;
    struct strings command;
    const char *upstream;
    bool allow_data_access;
};

/* Its strings live as long as the policy. */
struct config {
    struct policy *policy; /* one reference, which the caller releases */
    const char *database;  /* the URL of PostgreSQL, or NULL. It may hold a password. */
    struct listen_address listen;
    const char *tls_certificate;
    const char *tls_key;
    struct acme_settings acme;
    bool json_log;
    bool log_requests;
    int64_t drain_seconds;

    const char *public_url;  /* NULL: follows from `listen` */
    const char *shared_file; /* for config_shared_settings() */
    struct service *services;
    struct strings unnamed_backend; /* of the first service, if it was given no name */
};

/* Warnings go to `log`. The policy has no URLs until config_resolve_urls(). */
bool config_load(const struct config_options *options, const struct log *log, struct config *config,
                 struct error *error);

/*
 * One top-level text of the file, for a command that needs nothing else of it. NULL if it has none,
 * cannot be read, or is a pipe, which can be read only once.
 */
const char *config_peek(struct arena *arena, const char *file, const char *key,
                        const struct log *log);

/* Sets the issuer, and each service's URL and binding, once the port in `listen` is known. */
void config_resolve_urls(struct config *config);

/* After that: a text that is the same on replicas that are configured alike. It holds secrets. */
struct slice config_shared_settings(const struct config *config, struct arena *arena);
