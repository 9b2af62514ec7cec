#include "mcp/backend/instance/versions.h"

#include "mcp/protocol.h"

static const char *const versions[VERSIONS_COUNT] = {VERSION_HANDSHAKE, "2025-06-18", "2025-03-26",
                                                     "2024-11-05"};

const char *version_name(size_t index)
{
    return versions[index];
}

size_t version_index(struct slice name)
{
    size_t index = 0;
    while (index < VERSIONS_COUNT && !span_is(name, versions[index]))
        index++;
    return index;
}

static size_t version_first_listed(struct slice names, size_t start)
{
    size_t first = VERSIONS_COUNT;
    struct slice rest = span_inside(names);
    for (struct slice name; span_next_element(&rest, &name);) {
        size_t index = version_index(name);
        if (index >= start && index < first)
            first = index;
    }
    return first;
}

/* A server should answer with its own version. Those that refuse do so with all kinds of error. */
size_t version_after_refusal(size_t refused, const struct rpc_error *error)
{
    struct slice supported = span_get(error->data, "supported");
    if (span_type(supported) == SPAN_ARRAY)
        return version_first_listed(supported, refused + 1);
    return error->code == RPC_METHOD_NOT_FOUND ? VERSIONS_COUNT : refused + 1;
}

bool version_error_rules_out_handshake(const struct rpc_error *error)
{
    struct slice supported = span_get(error->data, "supported");
    return error->code == RPC_UNSUPPORTED_VERSION && span_type(supported) == SPAN_ARRAY &&
           version_first_listed(supported, 0) == VERSIONS_COUNT;
}
