/* What a request to a bundle is about, and so what decides its member. */
#pragma once

#include "mcp/backend/bundle/bundle.h"

enum subject_kind {
    SUBJECT_NONE, /* the bundle or the front serves it */
    SUBJECT_TOOL,
    SUBJECT_PROMPT,
    SUBJECT_RESOURCE,
    SUBJECT_TASK,
    SUBJECT_SUBSCRIPTION, /* one URI, or an array of them; each goes to its member later */
};

struct subject {
    enum subject_kind kind;
    struct slice name; /* a span of any type, or absent */
};

struct subject subject_of(const struct message *message);

/*
 * Makes a call to a bundle a call to the member of its route, with that member's own names. What
 * is not a name stays as it is, byte for byte. False if the caller holds no scope of the member.
 */
bool subject_enter_member(struct arena *arena, struct call *call, const struct member_route *route);
