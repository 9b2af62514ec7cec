/* Applies authorize_call() to each message of a submission, and reports the refusals. */
#pragma once

#include "mcp/front/submission.h"

/*
 * Answers every request that may not be served, and leaves the others waiting. If more scope would
 * help any of them, all are refused and `obstacle` is set. `catalogue` is NULL if none needs it.
 */
void authorize_submission(struct submission *submission, const struct catalogue *catalogue);

/* Whether any catalogue could make authorize_submission() ask for more scope. */
bool submission_may_need_step_up(const struct submission *submission);
