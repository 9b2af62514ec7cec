/* The setting "bundle", and the flag --bundle. Private to this folder. */
#pragma once

#include "app/config/file.h"

/* Makes a bundle of the draft, which was filled by `table`. bundle_complete() finds its members. */
bool bundle_read(struct reader *reader, const struct item *entry, const struct setting *table,
                 struct service_draft *draft);

/* The bundle that --bundle adds. False if the file has it already. */
bool bundle_for_flag(const struct config_file *file, struct service_draft *draft);

/* Gives `bundle` its members and their scopes, once the policy has all of its services. */
bool bundle_complete(const struct config_file *file, const struct service_draft *draft,
                     const struct log *log, struct service *bundle, struct error *error);
