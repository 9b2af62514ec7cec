#include "mcp/backend/channel/diagnosis.h"

#include "upstream/challenge.h"

#include <string.h>

#define ERROR_BYTES 4096 /* of a body; the rest is not looked at */

/* Every answer comes this way, so one without the word is spared the scan. */
static struct slice error_in(struct slice body)
{
    if (body.length > ERROR_BYTES || !memmem(body.data, body.length, "error", strlen("error")))
        return SLICE_ABSENT;
    return span_get(json_scan(body, NULL), "error");
}

static bool mentions_session(const char *text)
{
    return text && strcasestr(text, "session");
}

bool diagnosis_blames_session(struct slice message)
{
    struct arena arena = {0};
    bool blames = mentions_session(span_text(&arena, span_get(error_in(message), "message")));
    arena_free(&arena);
    return blames;
}

/* The server's own words: a JSON-RPC error's message, or a refusal's body. NULL if it has none. */
static const char *words_of(struct arena *arena, const struct stream *stream, struct slice body)
{
    struct slice error = error_in(body);
    const char *message = span_text(arena, span_get(error, "message"));
    if (message || (stream->status < 300 && span_type(error) <= SPAN_NULL) || body.length == 0)
        return message;
    return arena_text(arena, slice_first(body, ERROR_BYTES));
}

/* A page of HTML tells a client nothing, and a credential that was refused is not the client's. */
static const char *quote(struct arena *arena, const struct stream *stream, const char *words)
{
    if (!words || words[0] == '<' ||
        header_source_is_quoted(&stream->upstream->source, slice_of(words)))
        return "";
    return arena_format(arena, ": %s", text_visible(arena, words, 200));
}

/* A successful reply's body is never quoted, since it may be the answer to another's request. */
const char *diagnosis_of_silence(struct arena *arena, const struct stream *stream)
{
    struct slice body = slice_trim(buffer_slice(&stream->body.bytes));
    const char *type = stream->content_type ? stream->content_type : "none";
    bool starts_as_json = slice_starts_with(body, "{") || slice_starts_with(body, "[");
    const char *content = NULL;
    if (stream->is_events && !stream->has_events && starts_as_json)
        content = "bare JSON, which needs application/json";
    else if (stream->is_events || body.length == 0)
        content = NULL;
    else if (memmem(body.data, body.length, "data:", strlen("data:")) && !starts_as_json &&
             body.data[0] != '<')
        content = "an event stream, which needs text/event-stream";
    else if (!json_scan(body, NULL).data)
        content = "a body that is not JSON";
    if (!content)
        return arena_format(arena, "it closed the stream without an answer (HTTP %ld)",
                            stream->status);
    return arena_format(arena, "with HTTP %ld and the Content-Type %s, it sent %s", stream->status,
                        text_visible(arena, type, 100), content);
}

static bool is_in_session(const struct upstream *upstream)
{
    return upstream->session || (upstream->old_sse && upstream->version);
}

/* Reads a reply that came whole and is no plain success. */
static void read_refusal(struct diagnosis *diagnosis, const struct stream *stream,
                         struct slice body)
{
    long status = stream->status;
    int64_t code = 0;
    span_integer(span_get(error_in(body), "code"), &code);
    /* The specification says 404; servers built on the SDK's examples say 400. */
    diagnosis->failure.session_lost =
        is_in_session(stream->upstream) &&
        (status == 404 || (status == 400 && diagnosis->blames_session));
    diagnosis->may_be_lost_session = diagnosis->blames_session || (status >= 400 && status != 429 &&
                                                                   code != RPC_METHOD_NOT_FOUND);
}

static bool is_error_with_id(struct slice body)
{
    struct slice message = json_scan(body, NULL);
    return span_type(span_get(span_get(message, "error"), "message")) == SPAN_STRING &&
           span_type(span_get(message, "id")) > SPAN_NULL;
}

static const char *login_hint(struct arena *arena, const struct stream *stream)
{
    if (stream->status != 401 || !challenge_read(arena, stream->challenge).is_bearer)
        return "";
    return " (it asks for a token: give the service \"oauth\": true so that each user logs in "
           "there, or check the key in its \"headers\")";
}

struct diagnosis diagnose(struct arena *arena, const struct stream *stream, const char *failure)
{
    long status = stream->status;
    struct diagnosis diagnosis = {.failure.status = status};
    if (stream->login_failure.why)
        return (struct diagnosis){.failure = stream->login_failure};
    if (failure) {
        diagnosis.failure.why = arena_format(arena, "the connection failed: %s", failure);
        return diagnosis;
    }
    struct slice body = slice_trim(buffer_slice(&stream->body.bytes));
    const char *words = status / 100 == 3 ? "a redirect that leaves its origin or loops"
                                          : words_of(arena, stream, body);
    diagnosis.has_message =
        status < 300 ? !stream->is_events && body.length > 0 : is_error_with_id(body);
    diagnosis.blames_session = mentions_session(words);
    diagnosis.has_message &= !*login_hint(arena, stream);
    if (status >= 300 || words) {
        diagnosis.failure.why =
            arena_format(arena, "it answered HTTP %ld%s%s", status, quote(arena, stream, words),
                         login_hint(arena, stream));
        read_refusal(&diagnosis, stream, body);
    }
    return diagnosis;
}
