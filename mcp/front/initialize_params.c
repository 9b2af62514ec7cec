#include "mcp/front/initialize_params.h"

#include "core/json/write.h"
#include "mcp/front/front.h"

#include <string.h>

#define CAPABILITIES_BYTES 1024
#define CLIENT_INFO_BYTES 256

struct rpc_error initialize_params_read(struct arena *arena, struct slice params,
                                        struct initialize_params *initialize)
{
    struct slice version = span_bytes(arena, span_get(params, "protocolVersion"));
    if (!version.data)
        return RPC_ERROR(RPC_INVALID_PARAMS, "initialize needs \"protocolVersion\", a string");
    const struct revision *revision = revision_named(version);
    struct slice capabilities = span_get(params, "capabilities");
    struct slice client_info = span_get(params, "clientInfo");
    *initialize = (struct initialize_params){
        .revision = revision ? revision : revision_latest(),
        .capabilities = span_type(capabilities) == SPAN_OBJECT ? capabilities : SLICE("{}"),
        .client_info = span_type(client_info) == SPAN_OBJECT ? client_info : SLICE_ABSENT,
    };
    return RPC_OK;
}

/* Writes the members that fit in `bytes`, offering the room to those named in `first` first. */
static void write_within(struct buffer *out, const char *key, struct slice object, size_t bytes,
                         const char *const *first)
{
    if (object.length <= bytes) {
        write_span(out, key, object);
        return;
    }
    write_object(out, key);
    size_t end = out->length + bytes;
    for (int round = 0; round < 2; round++) {
        struct span_member member;
        for (struct slice rest = span_inside(object); span_next_member(&rest, &member);) {
            bool fits = out->length + member.key.length + member.value.length + strlen(",:}") < end;
            if (fits && span_is_among(member.key, first) == (round == 0))
                write_member(out, &member);
        }
    }
    write_object_end(out);
}

struct slice initialize_params_abridge(struct arena *arena,
                                       const struct initialize_params *initialize)
{
    static const char *const core[] = {"elicitation", "sampling", "roots", "tasks", NULL};
    static const char *const identity[] = {"name", "version", NULL};
    struct buffer out = {0};
    write_object(&out, NULL);
    write_text(&out, "protocolVersion", initialize->revision->name);
    write_within(&out, "capabilities", initialize->capabilities, CAPABILITIES_BYTES, core);
    write_within(&out, "clientInfo", initialize->client_info, CLIENT_INFO_BYTES, identity);
    write_object_end(&out);
    struct slice params = arena_slice(arena, buffer_slice(&out));
    buffer_free(&out);
    return params;
}
