#include "mcp/notes/tools.h"

#include "mcp/notes/confirm.h"

#include <inttypes.h>
#include <string.h>

static void report_failure(struct notes_request *request, enum store_result result,
                           const char *title)
{
    if (result != STORE_NOT_FOUND) {
        notes_tool_error(request, notes_unavailable);
        return;
    }
    notes_tool_error(
        request, arena_format(&request->arena,
                              "No note has the title \"%s\"; notes_search finds titles", title));
}

static void write_identity(struct notes_request *request, const char *title, struct buffer *out)
{
    write_text(out, "title", title);
    write_text(out, "uri", note_uri(&request->arena, title));
}

void notes_tool_search(struct notes_request *request, const struct tool_arguments *arguments,
                       struct buffer *out)
{
    struct note_page page;
    if (store_search_notes(request->store, &request->arena, request->principal.user_id,
                           arguments->query, SEARCH_RESULTS_MAX, &request->cancelled,
                           &page) != STORE_OK) {
        notes_tool_error(request, notes_unavailable);
        return;
    }
    write_array(out, "notes");
    for (const struct note *note = page.notes; note < page.notes + page.count; note++) {
        write_object(out, NULL);
        write_identity(request, note->title, out);
        write_text(out, "excerpt", note->text);
        note_write_time(out, "updatedAt", note->updated_at);
        write_object_end(out);
    }
    write_array_end(out);
    write_boolean(out, "more", page.more);
}

void notes_tool_read(struct notes_request *request, const struct tool_arguments *arguments,
                     struct buffer *out)
{
    struct note note;
    enum store_result result = notes_find(request, arguments->title, &note);
    if (result != STORE_OK) {
        report_failure(request, result, arguments->title);
        return;
    }
    write_identity(request, note.title, out);
    write_text(out, "text", note.text);
    note_write_time(out, "updatedAt", note.updated_at);
}

void notes_tool_write(struct notes_request *request, const struct tool_arguments *arguments,
                      struct buffer *out)
{
    struct arena *arena = &request->arena;
    size_t size = strlen(arguments->text);
    if ((int64_t)size > request->bytes_max) {
        notes_tool_error(request,
                         arena_format(arena, "\"text\" has %zu bytes; a note may have %" PRId64,
                                      size, request->bytes_max));
        return;
    }
    bool created;
    enum store_result result =
        store_write_note(request->store, request->principal.user_id, arguments->title,
                         arguments->text, request->notes_max, &created);
    if (result == STORE_CONFLICT) {
        notes_tool_error(request, arena_format(arena,
                                               "The notebook is full at %" PRId64
                                               " notes; delete one, or add to one that exists",
                                               request->notes_max));
    } else if (result != STORE_OK) {
        notes_tool_error(request, notes_unavailable);
    } else {
        request->changed_uri = note_uri(arena, arguments->title);
        request->changed_list = created;
        write_identity(request, arguments->title, out);
        write_boolean(out, "created", created);
    }
}

static void ask_to_delete(struct notes_request *request, const char *title)
{
    struct note note;
    enum store_result result = notes_find(request, title, &note);
    if (result == STORE_OK)
        confirm_ask(request, &note);
    else
        report_failure(request, result, title);
}

static void write_deletion(const char *title, bool deleted, struct buffer *out)
{
    write_text(out, "title", title);
    write_boolean(out, "deleted", deleted);
}

void notes_tool_delete(struct notes_request *request, const struct tool_arguments *arguments,
                       struct buffer *out)
{
    const char *title = arguments->title;
    int64_t revision = 0;
    enum confirmation confirmation = confirm_read(request, title, &revision);
    if (confirmation == CONFIRMATION_INVALID)
        return;
    if (confirmation == CONFIRMATION_DENIED) {
        write_deletion(title, false, out);
        return;
    }
    if (confirmation == CONFIRMATION_MISSING && request->can_ask) {
        ask_to_delete(request, title);
        return;
    }
    enum store_result result =
        store_delete_note(request->store, request->principal.user_id, title, revision);
    if (result == STORE_CONFLICT) {
        notes_tool_error(request, "The note was rewritten after the user was asked, so it is kept");
    } else if (result != STORE_OK) {
        report_failure(request, result, title);
    } else {
        request->changed_uri = note_uri(&request->arena, title);
        request->changed_list = true;
        write_deletion(title, true, out);
    }
}

void notes_tool_whoami(struct notes_request *request, const struct tool_arguments *arguments,
                       struct buffer *out)
{
    (void)arguments;
    write_text(out, "user", principal_name(&request->arena, &request->principal));
    write_text(out, "subject", principal_subject(&request->arena, &request->principal));
    write_text(out, "clientId", request->principal.client_id);
    write_text(out, "scope", request->scope ? request->scope : "");
}
