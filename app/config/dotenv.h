/* The text of an envFile, by the rules of the dotenv libraries. Private to this folder. */
#pragma once

#include "app/config/reader.h"

struct variable {
    const char *name;
    const char *value;
};

struct variables {
    struct variable *items; /* each name once, with the last value that it was given */
    size_t count;
};

/*
 * Returns NULL, or why the file cannot be used. dotenv passes over a line that it cannot read; here
 * that is a problem, since the server would start without the variable.
 */
const char *dotenv_read(struct reader *reader, const char *path, struct variables *variables);
