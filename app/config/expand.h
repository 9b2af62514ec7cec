/* Variables in a service's settings, as desktop clients write them. No shell is involved. */
#pragma once

#include "app/config/dotenv.h"
#include "core/policy/service.h"

struct expansion {
    struct arena *arena;
    struct reader *reader;      /* for inputs and ${file:PATH}; may be NULL */
    const char *workspace;      /* for ${workspaceFolder} */
    struct variables variables; /* from envFile; they come before the environment */
    bool is_opencode;           /* {env:KEY} and {file:PATH} need no "$" */
    bool in_default;            /* of an input, which cannot use another's default */

    bool needs_user;          /* set once ${user} has been seen */
    const char *problem;      /* set by the first name that has no value */
    const char *bare_name;    /* set by a $NAME, which is left as it is */
    const char *stray_secret; /* set, as an error message, by a ${secret:NAME} out of place */
};

/*
 * Replaces ${KEY}, ${env:KEY} and the others that docs/configuration.md lists, once, and splits at
 * ${user}. What a variable holds is never expanded. "$${" is a literal "${".
 */
struct user_text expand_text(struct expansion *expansion, const char *text);

/* Splits at ${user} and expands nothing else, for words that a shell has already seen. */
struct user_text expand_user_only(struct expansion *expansion, const char *text);

/* expand_text() for a value of "env" or "headers", which may hold ${secret:NAME}. */
struct user_pair expand_pair(struct expansion *expansion, const char *name, const char *text);
