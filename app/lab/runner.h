/* Runs the client's command once for each scenario, and prints a table as it goes. */
#pragma once

#include "app/lab/client_process.h"
#include "app/lab/lab.h"
#include "app/lab/report.h"

struct runner {
    /* Set by the caller. */
    struct lab *lab;
    struct strings command;
    int64_t seconds;
    const struct scenario **queue; /* ends with NULL */
    json_t *results;               /* an array, which gets an item for each scenario */

    struct tally tally;
    bool finished;        /* every scenario has run */
    struct error problem; /* otherwise, why not; empty if a signal stopped the lab */
    size_t silent_runs;   /* in which the client made no request */

    struct client_process *process;
    bool is_control;  /* this run only shows what the client can do, and is not reported */
    json_t *have_run; /* the names of scenarios, as keys */
};

/* Stops the server's loop when there is no more to do. */
void runner_start(struct runner *runner);

/* Ends a run that is under way. */
void runner_stop(struct runner *runner);

/* Why the results say nothing of some scenarios, or of any; NULL if all is well. */
const char *runner_problem(const struct runner *runner);

/* Each failed rule once, with its source and its fix, and the totals. */
void runner_print_summary(const struct runner *runner);
