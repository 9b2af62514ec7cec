/* The setting `sandbox`. Private to this folder. */
#pragma once

#include "app/config/expand.h"
#include "app/config/file.h"

/* A service's own. */
bool sandbox_read(struct reader *reader, const struct item *item, struct expansion *expansion,
                  struct sandbox_settings *sandbox);

/* The top level's. The target is a struct config_file. */
setting_reader read_default_sandbox;

/* Gives the default to a service that has no setting of its own. */
bool sandbox_apply_default(const struct config_options *options, const struct config_file *file,
                           struct service *service, struct error *error);

/* Once all services are known: tells each sandbox what is private, and checks its paths. */
bool sandbox_complete(const struct config_options *options, const struct config_file *file,
                      struct config *config, struct error *error);
