/*
 * Requests to a handshake client that await its answer. They are kept by session, so an answer
 * can reach only a question that was put to the same client.
 */
#pragma once

#include "mcp/front/front.h"

/*
 * Sends the question through `outlet`, under an id of ours. `asker` is the sink that it came to,
 * and `scope` is what the caller of that sink holds.
 */
void question_ask(struct front *front, struct list *open, struct outlet *outlet,
                  const struct sink *asker, const char *scope, struct question *question);

/* Each tells the client, through the outlet that asked it, that no answer is wanted any more. */
void question_withdraw(struct list *open, const struct question *question);
void questions_void(struct list *open, const struct sink *asker);

/* Each is dropped unless its question is open, and `sender` holds the scope that was asked. */
void question_answer(struct list *open, const struct caller *sender,
                     const struct message *response);
void question_progress(struct list *open, const struct caller *sender, struct slice params);

/* Answers every question with an error, for a client that can no longer speak. */
void questions_fail(struct list *open);
