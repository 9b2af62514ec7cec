/* The headers of the per-request era that repeat a part of the body: Mcp-Name and Mcp-Param-*. */
#pragma once

#include "core/base/buffer.h"
#include "core/json/scan.h"

/* The member of `params` that Mcp-Name repeats for this method, or NULL. */
const char *param_header_name_key(const char *method);

/* A property that a tool marks with x-mcp-header. */
struct param_header {
    const char *header; /* "Mcp-Param-Region" */
    struct slice value; /* of the argument; absent if that is missing or null */
    struct param_header *next;
};

/*
 * Lists the marked properties of a tool's `definition` with their values in `arguments`, which may
 * be absent. Returns NULL, or why the marks make the definition invalid or the arguments are
 * ambiguous.
 */
const char *param_headers_read(struct arena *arena, struct slice definition, struct slice arguments,
                               struct param_header **params);

/* The header's value for a string, number or boolean; NULL for any other span. */
const char *param_header_encode(struct arena *arena, struct slice value);

/* Whether a header's value is well-formed and stands for the span `value`. */
bool param_header_matches(struct arena *arena, const char *header, struct slice value);
