/*
 * What a check of `postern doctor` found. These functions escape their text, so it may come from a
 * peer.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct verdicts {
    size_t failures;
    size_t warnings;
};

/* Returns true, and verdict_fail() false, so that a check can end with either. */
bool verdict_pass(const char *check, const char *finding);

/* For what stops only some clients, or will stop them later. Returns true. */
bool verdict_warn(struct verdicts *verdicts, const char *check, const char *finding,
                  const char *cure);
bool verdict_fail(struct verdicts *verdicts, const char *check, const char *finding,
                  const char *cure);

/* One line, in the columns of the verdicts. */
void verdict_print(const char *mark, const char *check, const char *text);
void verdict_print_cure(const char *cure);
