/* Composing a response. */
#include "web/http.h"

#include <assert.h>

#define RETRY_AFTER_SECONDS "2"

static bool has_control_character(const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        if (*byte < ' ' || *byte == 0x7f)
            return true;
    return false;
}

void http_add_header(struct http_response *response, const char *name, const char *value)
{
    if (!value || has_control_character(value)) {
        response->broken = true;
        return;
    }
    struct http_header **end = &response->headers;
    while (*end)
        end = &(*end)->next;
    *end = arena_new(response->arena, sizeof **end);
    (*end)->name = arena_string(response->arena, name);
    (*end)->value = arena_string(response->arena, value);
}

void http_remove_header(struct http_response *response, const char *name)
{
    for (struct http_header **place = &response->headers; *place;) {
        if (http_header_is(*place, name))
            *place = (*place)->next;
        else
            place = &(*place)->next;
    }
}

void http_send(struct http_response *response, unsigned status, const char *content_type,
               struct slice body)
{
    response->status = status;
    http_remove_header(response, "Content-Type");
    if (content_type)
        http_add_header(response, "Content-Type", content_type);
    buffer_clear(&response->body);
    buffer_append(&response->body, body);
}

static int append_piece(const char *bytes, size_t length, void *out)
{
    buffer_append(out, (struct slice){bytes, length});
    return 0;
}

void http_send_json(struct http_response *response, unsigned status, const json_t *body)
{
    http_send(response, status, "application/json", SLICE_ABSENT);
    if (json_dump_callback(body, append_piece, &response->body, JSON_COMPACT) != 0)
        response->broken = true;
}

char *http_description(struct arena *arena, const char *text)
{
    char *copy = arena_string(arena, text);
    for (unsigned char *byte = (unsigned char *)copy; byte && *byte; byte++) {
        if (*byte == '"')
            *byte = '\'';
        else if (*byte < ' ' || *byte > '~' || *byte == '\\')
            *byte = '?';
    }
    return copy;
}

void http_note_problem(struct http_response *response, const char *code, const char *description)
{
    response->problem = (struct http_problem){arena_string(response->arena, code),
                                              arena_string(response->arena, description)};
}

void http_send_error(struct http_response *response, unsigned status, const char *code,
                     const char *description)
{
    http_note_problem(response, code, description);
    json_t *body = json_pack("{ss ss*}", "error", code, "error_description",
                             http_description(response->arena, description));
    http_send_json(response, status, body);
    json_decref(body);
}

void http_send_unavailable(struct http_response *response, const char *description)
{
    http_add_header(response, "Retry-After", RETRY_AFTER_SECONDS);
    http_send_error(response, 503, "temporarily_unavailable", description);
}

void http_redirect(struct http_response *response, const char *location)
{
    http_add_header(response, "Location", location);
    http_send(response, 303, NULL, SLICE_ABSENT);
}

bool http_move_to_lane(const struct http_request *request, struct http_response *response,
                       enum lane lane)
{
    response->moved = request->lane != lane;
    response->lane = lane;
    return response->moved;
}
