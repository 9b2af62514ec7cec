/* What the control API and the live page can do to a running lab. */
#pragma once

#include "app/lab/lab.h"

struct action_result {
    unsigned status;     /* of HTTP */
    const char *problem; /* NULL exactly when the status is 200 */
};

/* `parameters` is an object, whose numbers may be spelled as text. */
struct action_result action_perform(struct lab *lab, struct arena *arena, const char *name,
                                    const json_t *parameters);
