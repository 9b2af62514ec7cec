#include "mcp/front/question.h"

#include "core/json/write.h"
#include "core/policy/scope.h"

#include <stdlib.h>

#define OPEN_MAX 256

struct asked {
    struct link link;
    int64_t id;
    struct question *question; /* not to be followed once it is void */
    const struct sink *asker;
    struct outlet *outlet;
    char *scope;
    struct buffer progress_token;
};

/* A string, since not every client keeps a large number exact. */
static void write_id(struct buffer *out, const char *key, int64_t id)
{
    struct buffer digits = {0};
    buffer_append_integer(&digits, id);
    write_bytes(out, key, buffer_slice(&digits));
    buffer_free(&digits);
}

static bool read_id(struct slice span, int64_t *id)
{
    return span_type(span) == SPAN_STRING &&
           slice_to_integer(slice_first(slice_after(span, 1), span.length - 2), id);
}

static struct question *forget(struct asked *asked)
{
    struct question *question = asked->question;
    list_remove(&asked->link);
    buffer_free(&asked->progress_token);
    free(asked->scope);
    free(asked);
    return question;
}

static void fail(struct question *question, const char *reason)
{
    question->answer(question, &(struct outcome){.error = RPC_ERROR(RPC_INTERNAL_ERROR, reason)});
}

void question_ask(struct front *front, struct list *open, struct outlet *outlet,
                  const struct sink *asker, const char *scope, struct question *question)
{
    if (open->count >= OPEN_MAX) {
        fail(question, "The client has too many requests to answer already");
        return;
    }
    struct asked *asked = memory_new(sizeof *asked);
    *asked = (struct asked){.id = front_serial(front),
                            .question = question,
                            .asker = asker,
                            .outlet = outlet,
                            .scope = memory_string(scope)};
    buffer_append(&asked->progress_token,
                  span_get(span_get(question->params, "_meta"), "progressToken"));
    list_append(open, &asked->link);

    struct buffer id = {0};
    write_id(&id, NULL, asked->id);
    outlet_request(outlet, buffer_slice(&id), question->method, question->params);
    buffer_free(&id);
}

static void cancel(struct asked *asked)
{
    struct buffer params = {0};
    write_object(&params, NULL);
    write_id(&params, "requestId", asked->id);
    write_object_end(&params);
    outlet_request(asked->outlet, SLICE_ABSENT, "notifications/cancelled", buffer_slice(&params));
    buffer_free(&params);
    forget(asked);
}

void question_withdraw(struct list *open, const struct question *question)
{
    LIST_EACH (link, open) {
        struct asked *asked = CONTAINER_OF(link, struct asked, link);
        if (asked->question == question)
            cancel(asked);
    }
}

void questions_void(struct list *open, const struct sink *asker)
{
    LIST_EACH (link, open) {
        struct asked *asked = CONTAINER_OF(link, struct asked, link);
        if (asked->asker == asker)
            cancel(asked);
    }
}

static bool may_answer(const struct caller *sender, const struct asked *asked)
{
    return scope_names_cover(sender->service, sender->scope, asked->scope);
}

void question_answer(struct list *open, const struct caller *sender, const struct message *response)
{
    int64_t id;
    if (!read_id(response->id, &id))
        return;
    LIST_EACH (link, open) {
        struct asked *asked = CONTAINER_OF(link, struct asked, link);
        if (asked->id == id && may_answer(sender, asked)) {
            struct question *question = forget(asked);
            question->answer(question, &response->outcome);
            return;
        }
    }
}

void question_progress(struct list *open, const struct caller *sender, struct slice params)
{
    struct slice token = span_get(params, "progressToken");
    LIST_EACH (link, open) {
        struct asked *asked = CONTAINER_OF(link, struct asked, link);
        if (token.data && may_answer(sender, asked) &&
            slice_equal(token, buffer_slice(&asked->progress_token))) {
            if (asked->question->progress)
                asked->question->progress(asked->question, params);
            return;
        }
    }
}

void questions_fail(struct list *open)
{
    for (struct link *link; (link = list_shift(open));)
        fail(forget(CONTAINER_OF(link, struct asked, link)), "The client has gone");
}
