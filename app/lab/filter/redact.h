/*
 * Secrets are replaced before anything is recorded, so whatever shows a transcript has none to
 * leak. Equal secrets get equal marks, which lets rules and readers follow a token from the reply
 * that issued it to the requests that used it.
 */
#pragma once

#include "core/base/arena.h"

struct redactor {
    const char *salt; /* random, so that a mark cannot confirm a guess */
    struct arena *arena;
};

/* "[secret 3fa1c2d4e5]"; NULL for NULL. */
const char *redact_secret(struct redactor redactor, const char *secret);

/* Marks each word that looks like a secret, wherever it stands, and escapes hidden characters. */
const char *redact_line(struct redactor redactor, struct slice line);

/* Likewise for a program's output, which keeps its line breaks and loses any PEM block. */
const char *redact_output(struct redactor redactor, struct slice output);

/* A new copy of a JSON value, cut to a bounded size, with secret members marked too. */
json_t *redact_json(struct redactor redactor, const json_t *value);
