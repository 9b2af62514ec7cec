/* Which questions a client may be asked, and what form their params and answers must have. */
#pragma once

#include "mcp/call.h"

/* Elicitation, sampling or roots: the questions that both eras have. */
bool question_is_common(const char *method);

/* What the question needs and `declared` lacks, as a capabilities object; absent if nothing. */
struct slice capabilities_lacking(struct slice declared, const char *method, struct slice params);

/* Servers widen their file access from roots, so a service has to ask for them to be relayed. */
bool question_is_withheld(const struct service *service, const char *method);

/* Why no client should be asked this, or NULL. */
const char *question_problem(const char *method, struct slice params);

/* Writes the params of a question as they suit this caller. */
void question_write_params(struct buffer *out, const char *key, const struct caller *caller,
                           const char *method, struct slice params);

/* Whether `result` has the form of an answer to that question. */
bool answer_fits(const char *method, struct slice result);
