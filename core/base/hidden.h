/*
 * Takes secrets out of text that another program wrote. Any eight bytes in a row of a secret are
 * hidden, so a secret that was cut short, or spread over several lines, is hidden too. So are its
 * Base64, percent-encoded and JSON-escaped forms. This guards against a careless log, not against a
 * program that means to leak.
 */
#pragma once

#include "core/base/text.h"

#define HIDDEN_MARK "[hidden]"

/* A zeroed set hides nothing. */
struct hidden {
    struct strings secrets;
    const uint64_t *pieces; /* sorted */
    size_t piece_count;
};

/* Borrows `secrets`, and lives as long as `arena`. */
struct hidden hidden_new(struct arena *arena, struct strings secrets);

/* `text` itself if the set is empty; otherwise a NUL-terminated copy with HIDDEN_MARK in it. */
struct slice hidden_apply(const struct hidden *hidden, struct arena *arena, struct slice text);
