/* Unpredictable values, from OpenSSL. A failing generator aborts the process. */
#pragma once

#include "core/base/arena.h"

void random_fill(void *bytes, size_t count);

/* `prefix`, then 256 bits as base64url. */
char *random_secret(struct arena *arena, const char *prefix);

/* `prefix`, then 128 bits as lower-case hexadecimal: safe in a URL, a path and an argument. */
char *random_id(struct arena *arena, const char *prefix);

/* A positive number of 62 random bits. */
int64_t random_serial(void);
