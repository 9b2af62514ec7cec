/* Which URIs may receive a code (OAuth 2.1 §2.3, RFC 8252 §7), and when two are the same. */
#pragma once

#include "core/base/text.h"

enum redirect_kind {
    REDIRECT_UNUSABLE,
    REDIRECT_HTTPS,       /* to another machine: the only kind for which consent is remembered */
    REDIRECT_LOOPBACK,    /* http or https to the user's machine, where any program may listen */
    REDIRECT_PRIVATE_USE, /* "cursor://...", which any installed program may claim */
};

struct redirect_target {
    enum redirect_kind kind;
    const char *host;    /* to show, in ASCII: "claude.ai", "localhost" or "cursor://" */
    const char *problem; /* why it is REDIRECT_UNUSABLE */
};

struct redirect_target redirect_uri_inspect(struct arena *arena, const char *uri);

/*
 * Whether `requested` is usable and is among `registered`: byte for byte, except that the port of
 * an http loopback URI is free (RFC 8252 §7.3).
 */
bool redirect_uri_is_registered(struct arena *arena, struct strings registered,
                                const char *requested);
