/*
 * Where one run of the client ends and the next begins. With a command, a run is a process. On the
 * page and through the API the lab sees only requests, so a run also ends when the client is seen
 * to start from nothing.
 */
#pragma once

#include "app/lab/lab.h"

/* Adds an entry with its time. NULL if the transcript is full. */
struct entry *run_add_entry(struct lab *lab);

/* Makes the latest entry, whose request has been recorded, the first of a run if it begins one. */
void run_notice_start(struct lab *lab);

/* Records how the run ended, unless that is known. `output` may be absent. */
void run_end(struct lab *lab, struct client_ending ending, struct slice output);
