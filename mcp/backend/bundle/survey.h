/* Asks members for their resources, templates and apps, and records these as their claims. */
#pragma once

#include "mcp/backend/bundle/fanout.h"

#define SURVEY_LONGEST_MS 30000 /* for a member that is still starting, and may be the one */

/* Whether a member of the caller's has not been asked lately, or has announced a change since. */
bool survey_is_due(struct bundle *bundle, const struct caller *caller);

enum survey_reach {
    SURVEY_DUE,
    SURVEY_DUE_AND_MISSED, /* also the members that failed the last one, or were late for it */
    SURVEY_ALL,
};

/* Adds a part for each of those members. */
void survey_begin(struct fanout *fanout, enum survey_reach reach);

/* A member that failed or was late keeps its claims. It counts as asked, so it delays one read. */
void survey_end(struct fanout *fanout);
