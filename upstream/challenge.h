/* What an upstream says in WWW-Authenticate: RFC 9110 §11.6.1, RFC 6750 §3 and RFC 9728 §5.1. */
#pragma once

#include "core/base/arena.h"

struct challenge {
    bool is_bearer; /* there is a Bearer challenge. Each of its parameters may be NULL */
    const char *error;
    const char *scope;
    const char *resource_metadata;
};

/* `header` has all the lines, joined by commas, and may be NULL. Other schemes are passed over. */
struct challenge challenge_read(struct arena *arena, const char *header);

#define SCOPE_BYTES_MAX 4096

/*
 * `scope` and those words of `more` that it lacks; either may be NULL, and so is an empty result.
 * Leaves out what RFC 6749 §3.3 does not allow, and what would pass SCOPE_BYTES_MAX.
 */
const char *scope_union(struct arena *arena, const char *scope, const char *more);
