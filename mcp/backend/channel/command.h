/* What a stdio server's keeper is started with. Both results end with NULL. */
#pragma once

#include "core/policy/service.h"

/* `principal` is NULL for a child that serves nobody in particular. */
char **command_arguments(struct arena *arena, const struct backend_settings *settings,
                         const struct principal *principal);
char **command_environment(struct arena *arena, const char *data_directory,
                           const struct backend_settings *settings,
                           const struct principal *principal, const char *const *secrets);
