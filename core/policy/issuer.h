/* The URL of another party that issues tokens, as in OpenID Connect Discovery §3 and §4. */
#pragma once

#include "core/base/arena.h"
#include "core/base/url.h"

/* url_parse() for an OAuth endpoint: https, or http on loopback, with no user and no fragment. */
bool endpoint_url_parse(struct arena *arena, const char *text, struct url *url);

/* What the URL must be instead, as in "must be an https URL"; NULL if it can be an issuer. */
const char *issuer_url_problem(struct arena *arena, const char *issuer);

const char *issuer_metadata_url(struct arena *arena, const char *issuer);

/* But for a final slash: both spellings lead to the same metadata, and operators mix them up. */
bool issuer_is_same(const char *a, const char *b);

/* Whether its metadata may name this endpoint. A remote issuer may not name http on loopback. */
bool issuer_may_name(struct arena *arena, const char *issuer, const char *endpoint);
