/* Records the answers that stop a client from connecting, each with its step. */
#pragma once

#include "app/monitor/kind.h"
#include "mcp/environment.h"

/* Steps that are not a kind of request. */
#define STEP_HOST "host"
#define STEP_URL "url"

/* How many attempts may still be written. A flood costs the database a few writes a second. */
struct attempt_budget {
    uint64_t spent_until_ms[KIND_COUNT + 1]; /* the last is for STEP_HOST */
};

void attempts_record_if_failed(struct attempt_budget *budget,
                               const struct mcp_environment *environment, enum request_kind kind,
                               const struct http_answer *answer);
