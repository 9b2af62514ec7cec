#include "mcp/notes/confirm.h"

#include <inttypes.h>

#define STATE_PURPOSE "notes delete"
#define STATE_SECONDS 600
#define QUESTION_KEY "confirm"
#define FIELD_KEY "confirm"

/* The user id, the client id and the title cannot hold a line break, so this is unambiguous. */
static struct slice state_binding(struct notes_request *request, const char *title)
{
    const struct principal *principal = &request->principal;
    return slice_of(arena_format(&request->arena, "%s\n%s\n%s", principal->user_id,
                                 principal->client_id ? principal->client_id : "", title));
}

static const char *seal_state(struct notes_request *request, const struct note *note)
{
    const char *payload = arena_format(&request->arena, "%" PRId64 " %" PRId64,
                                       request->now + STATE_SECONDS, note->revision);
    return seal(request->sealer, &request->arena, STATE_PURPOSE,
                state_binding(request, note->title), slice_of(payload));
}

static bool open_state(struct notes_request *request, struct slice state, const char *title,
                       int64_t *revision)
{
    struct slice sealed = span_bytes(&request->arena, state);
    if (!sealed.data)
        return false;
    struct slice payload = unseal(request->sealer, &request->arena, STATE_PURPOSE,
                                  state_binding(request, title), sealed);
    struct slice field;
    int64_t deadline;
    return slice_next(&payload, ' ', &field) && slice_to_integer(field, &deadline) &&
           request->now < deadline && slice_to_integer(payload, revision);
}

static void write_form(struct buffer *out, const char *title)
{
    struct buffer message = {0};
    buffer_append_text(&message, "Delete the note \"");
    text_append_visible(&message, slice_of(title));
    buffer_append_text(&message, "\"? This cannot be undone.");
    write_text(out, "mode", "form");
    write_bytes(out, "message", buffer_slice(&message));
    buffer_free(&message);

    write_object(out, "requestedSchema");
    write_text(out, "type", "object");
    write_object(out, "properties");
    write_object(out, FIELD_KEY);
    write_text(out, "type", "boolean");
    write_text(out, "title", "Delete this note");
    write_object_end(out);
    write_object_end(out);
    write_array(out, "required");
    write_text(out, NULL, FIELD_KEY);
    write_array_end(out);
    write_object_end(out);
}

void confirm_ask(struct notes_request *request, const struct note *note)
{
    struct buffer *out = &request->result;
    write_text(out, "resultType", "input_required");
    write_object(out, "inputRequests");
    write_object(out, QUESTION_KEY);
    write_text(out, "method", "elicitation/create");
    write_object(out, "params");
    write_form(out, note->title);
    write_object_end(out);
    write_object_end(out);
    write_object_end(out);
    write_text(out, "requestState", seal_state(request, note));
}

static enum confirmation read_answer(struct slice responses)
{
    if (responses.data && span_type(responses) != SPAN_OBJECT)
        return CONFIRMATION_INVALID;
    struct slice answer = span_get(responses, QUESTION_KEY);
    if (!answer.data)
        return CONFIRMATION_MISSING;
    struct slice action = span_get(answer, "action");
    if (span_is(action, "decline") || span_is(action, "cancel"))
        return CONFIRMATION_DENIED;
    enum span_type value = span_type(span_get(span_get(answer, "content"), FIELD_KEY));
    if (!span_is(action, "accept") || (value != SPAN_TRUE && value != SPAN_FALSE))
        return CONFIRMATION_INVALID;
    return value == SPAN_TRUE ? CONFIRMATION_GIVEN : CONFIRMATION_DENIED;
}

enum confirmation confirm_read(struct notes_request *request, const char *title, int64_t *revision)
{
    struct slice state = span_get(request->params, "requestState");
    if (state.data && !open_state(request, state, title, revision)) {
        notes_refuse(
            request, RPC_INVALID_PARAMS,
            "\"requestState\" has expired or is not from this call; call again without it");
        return CONFIRMATION_INVALID;
    }
    enum confirmation answer = read_answer(span_get(request->params, "inputResponses"));
    if (answer == CONFIRMATION_INVALID)
        notes_refuse(request, RPC_INVALID_PARAMS,
                     "The answer must decline, cancel, or accept with a boolean \"" FIELD_KEY "\"");
    /* An acceptance without requestState does not answer a question that we asked. */
    return answer == CONFIRMATION_GIVEN && !state.data ? CONFIRMATION_MISSING : answer;
}
