/* The top level of the configuration file. Private to this folder. */
#pragma once

#include "app/config/acme.h"
#include "app/config/service.h"
#include "core/policy/policy.h"

struct tls_files {
    const char *certificate;
    const char *key;
};

/* The file's settings that are not part of the policy, or that the command line may override. */
struct config_file {
    struct policy *policy;
    const char *public_url;
    const char *listen;
    const char *database;
    struct tls_files tls;
    struct acme_section acme;
    bool json_log;
    bool log_requests;
    int64_t drain_seconds;
    struct stream_settings streams;
    struct service_defaults defaults;
    struct backend_settings sandbox_default; /* has `sandbox`, `needs_user` and `problem` */

    struct reader reader; /* zeroed if there is no file */
    struct item sso;
    struct item servers;  /* the object that holds `entries` */
    struct item *entries; /* the servers, whether on or off */
    size_t entry_count;
    const char *overlooked; /* without entries: where the file has a server all the same, or NULL */
    struct item resources;
    bool declares_services;
    struct service_draft *drafts; /* those that are enabled */
    size_t draft_count;
};

/* With a NULL `path`, gives the defaults. */
bool config_file_read(const char *path, struct policy *policy, const struct log *log,
                      struct config_file *file, struct error *error);
