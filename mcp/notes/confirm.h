/*
 * The question before a delete, as an input_required round. Nothing is kept between the rounds:
 * the sealed requestState opens only for the same user, client and title, for a few minutes, and
 * names the revision that the user was asked about, so a replay cannot delete a later note.
 */
#pragma once

#include "mcp/notes/request.h"

enum confirmation {
    CONFIRMATION_INVALID, /* the request has been refused */
    CONFIRMATION_MISSING,
    CONFIRMATION_DENIED,
    CONFIRMATION_GIVEN,
};

/* Ends the request with the question. */
void confirm_ask(struct notes_request *request, const struct note *note);

/*
 * Reads the user's answer to an earlier question. Sets `revision` if the request has that
 * question's requestState.
 */
enum confirmation confirm_read(struct notes_request *request, const char *title, int64_t *revision);
