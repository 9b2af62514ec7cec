/* What an upstream's reply means, if it did not bring its answer in the proper way. */
#pragma once

#include "mcp/backend/channel/stream.h"

/* In `failure`, `why` is NULL for a plain success, and `session_lost` means beyond doubt. */
struct diagnosis {
    struct delivery_failure failure;
    bool has_message; /* the body is for the instance to read */
    bool blames_session;
    bool may_be_lost_session;
};

/* `failure` is the transfer's. */
struct diagnosis diagnose(struct arena *arena, const struct stream *stream, const char *failure);

/* Why a plain success held no answer. */
const char *diagnosis_of_silence(struct arena *arena, const struct stream *stream);

/* Whether the message is an error that speaks of a session. */
bool diagnosis_blames_session(struct slice message);
