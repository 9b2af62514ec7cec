#include "mcp/front/identity.h"

#include "core/json/write.h"
#include "mcp/front/submission.h"

/* Tasks, experiments and most extensions are relayed as they are, so they stay within one era. */
static void write_capabilities(struct buffer *out, const struct catalogue *catalogue, enum era era)
{
    static const char *const translated[] = {"tools", "resources", "prompts", "completions",
                                             "logging"};
    if (catalogue->era == era) {
        write_span(out, "capabilities", catalogue->capabilities);
        return;
    }
    write_object(out, "capabilities");
    for (size_t i = 0; i < COUNT_OF(translated); i++)
        write_span(out, translated[i], span_get(catalogue->capabilities, translated[i]));
    extensions_write_crossing(out, catalogue->capabilities);
    write_object_end(out);
}

/* Ends the object that `result` has begun, and answers with it. */
static void describe(struct request *request, const struct catalogue *catalogue,
                     struct buffer *result)
{
    write_capabilities(result, catalogue, request->submission->caller.era);
    write_span(result, "instructions", catalogue->instructions);
    write_object_end(result);
    request_answer(request, buffer_slice(result));
    buffer_free(result);
}

void identity_initialize(struct request *request, const struct catalogue *catalogue)
{
    struct initialize_params initialize;
    struct rpc_error error =
        initialize_params_read(&request->submission->arena, request->message.params, &initialize);
    if (rpc_failed(error)) {
        request_fail(request, error);
        return;
    }
    struct buffer result = {0};
    write_object(&result, NULL);
    write_text(&result, "protocolVersion", initialize.revision->name);
    write_span(&result, "serverInfo", catalogue->server_info);
    describe(request, catalogue, &result);
}

void identity_discover(struct request *request, const struct catalogue *catalogue)
{
    struct buffer result = {0};
    write_object(&result, NULL);
    write_span(&result, "supportedVersions", SLICE("[\"" VERSION_PER_REQUEST "\"]"));
    describe(request, catalogue, &result);
}
