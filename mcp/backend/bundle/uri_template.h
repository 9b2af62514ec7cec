/* Whether a URI could have come from a URI template (RFC 6570). */
#pragma once

#include "core/base/slice.h"

/*
 * An expression stands for any text. `strictly`, it stands for a "/" only if some expression's
 * operator allows that; many servers take one in any. The time is linear in both lengths.
 */
bool uri_template_matches(struct slice template, const char *uri, bool strictly);
