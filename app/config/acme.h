/* The "acme" section and --acme. */
#pragma once

#include "app/config/config.h"
#include "app/config/reader.h"

struct config_file;

struct acme_section {
    struct slice key; /* absent if the file has no such section */
    bool agrees_to_terms;
    struct acme_settings settings;
};

bool read_acme(struct reader *reader, const struct item *item, void *section);

bool acme_is_wanted(const struct config_options *options, const struct config_file *file);

/* Sets `config->acme`, from its public URL. `has_listen`: the operator chose the port. */
bool acme_apply(const struct config_options *options, struct config_file *file, bool has_listen,
                struct config *config, struct error *error);

/* Why an authority would never issue a certificate for `host`, or NULL. */
const char *acme_name_problem(const char *host, bool is_public_authority);
