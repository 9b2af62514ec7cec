/* The results of a run, for CI. */
#pragma once

#include "app/lab/runner.h"

/* JUnit XML if the path ends in ".xml", and JSON otherwise. */
bool report_file_write(const struct runner *runner, const char *path, struct error *error);

/*
 * Before the runs: finds out whether the path can be written. A regular file gets the report of a
 * lab that was stopped, so that one which is killed leaves neither an old report nor a clean one.
 */
bool report_file_prepare(const struct runner *runner, const char *path, struct error *error);
