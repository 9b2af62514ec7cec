/* A server may quote its user's secrets or access token. No log or error repeats them. */
#pragma once

#include "mcp/backend/instance/instance.h"

/* Logs what the server wrote outside its messages. `keep`, if not NULL, has it shown to admins. */
void redact_and_log(const struct instance *instance, const char *kind, struct slice text,
                    void (*keep)(struct health_record *record, struct slice line));

/* The words of an error that came from the server, without the secrets. NULL for NULL. */
const char *redact_error(const struct instance *instance, struct arena *arena, const char *text);
