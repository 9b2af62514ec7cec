/* The lab's findings as JSON, from which the API, the live page and the report files are made. */
#pragma once

#include "app/lab/scenario.h"

/* Every scenario of the profile, with the rules that are its own. */
json_t *report_scenarios(struct arena *arena, enum profile profile);

/* An array, the scenario's own rules first. */
json_t *report_verdicts(struct arena *arena, const struct scenario *scenario,
                        const struct transcript *transcript);

/*
 * Why a run that has ended does not show what its scenario is for; NULL if it does, or if a failed
 * rule says why not.
 */
const char *report_incompleteness(struct arena *arena, const struct scenario *scenario,
                                  const struct transcript *transcript);

/* An array of the exchanges and controls, of all runs. */
json_t *report_transcript(struct arena *arena, const struct transcript *transcript);

struct tally {
    size_t passed;
    size_t failed;
    size_t failed_musts;
    size_t not_exercised;
    size_t incomplete_runs;
};

void report_count(struct tally *tally, const json_t *verdicts);
json_t *report_tally(const struct tally *tally);
