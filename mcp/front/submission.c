#include "mcp/front/submission.h"

#include "core/json/write.h"

#include <assert.h>

#define BATCH_MAX 128

struct submission *submission_new(struct front *front, const struct transport *transport,
                                  size_t size, const struct auth_context *auth, struct buffer body)
{
    struct arena arena = {0};
    struct submission *submission = arena_new(&arena, size);
    submission->arena = arena;
    submission->front = front;
    submission->transport = transport;
    submission->body = body;
    submission->lease.auth = &submission->auth;
    submission->auth = auth_context_keep(&submission->arena, auth);
    submission->caller = front_caller(&submission->arena, &submission->auth);
    return submission;
}

void submission_discard(struct submission *submission)
{
    assert(submission->holds == 0 && !submission->lookup.backend_state && !submission->link.list);
    struct arena arena = submission->arena;
    reading_end(&submission->reading);
    holding_set(&submission->holding, 0);
    buffer_free(&submission->body);
    buffer_free(&submission->answer);
    arena_free(&arena);
}

static struct rpc_error read_message(struct submission *submission, struct slice value)
{
    struct request *request = &submission->requests[submission->count++];
    request->submission = submission;
    struct rpc_error error;
    return message_read(&submission->arena, value, &request->message, &error) ? RPC_OK : error;
}

static struct rpc_error read_batch(struct submission *submission, struct slice array)
{
    struct slice elements[BATCH_MAX + 1];
    size_t count = 0;
    struct slice rest = span_inside(array);
    while (count < COUNT_OF(elements) && span_next_element(&rest, &elements[count]))
        count++;
    if (count == 0 || count > BATCH_MAX)
        return RPC_ERROR(
            RPC_INVALID_REQUEST,
            arena_format(&submission->arena, "A batch must hold from 1 to %d messages", BATCH_MAX));

    submission->requests = arena_array(&submission->arena, count, sizeof(struct request));
    struct rpc_error error = RPC_OK;
    for (size_t i = 0; i < count && !rpc_failed(error); i++)
        error = read_message(submission, elements[i]);
    return error;
}

struct rpc_error submission_parse(struct submission *submission)
{
    struct scan_error problem;
    size_t depth = (size_t)submission->auth.policy->limits.json_depth;
    struct slice value = json_scan_within(buffer_slice(&submission->body), depth, &problem);
    if (!value.data)
        return RPC_ERROR(RPC_PARSE_ERROR,
                         arena_format(&submission->arena, "Parse error at byte %zu: %s",
                                      problem.offset, problem.reason));
    submission->batch = span_type(value) == SPAN_ARRAY;
    if (submission->batch)
        return read_batch(submission, value);
    submission->requests = arena_new(&submission->arena, sizeof(struct request));
    return read_message(submission, value);
}

static const struct message *only_request(const struct submission *submission)
{
    if (submission->batch || submission->count == 0)
        return NULL;
    const struct message *message = &submission->requests->message;
    return message->kind == MESSAGE_REQUEST ? message : NULL;
}

struct slice submission_id(const struct submission *submission)
{
    const struct message *message = only_request(submission);
    return message ? message->id : SLICE_ABSENT;
}

bool submission_is(const struct submission *submission, const char *method)
{
    const struct message *message = only_request(submission);
    return message && text_equal(message->method, method);
}

int64_t submission_count_calls(const struct submission *submission)
{
    int64_t calls = 0;
    for (size_t i = 0; i < submission->count; i++)
        calls += submission->requests[i].message.kind == MESSAGE_REQUEST;
    return calls;
}

void submission_set_envelope(struct submission *submission, const struct envelope *envelope)
{
    submission->caller.era = ERA_PER_REQUEST;
    submission->caller.capabilities = envelope->capabilities;
    submission->caller.client_info = envelope->client_info;
    submission->log_level = log_level_read(envelope->log_level);
}

void submission_set_initialize_params(struct submission *submission,
                                      const struct initialize_params *initialize)
{
    submission->caller.era = ERA_HANDSHAKE;
    submission->caller.capabilities = arena_slice(&submission->arena, initialize->capabilities);
    submission->caller.client_info = arena_slice(&submission->arena, initialize->client_info);
}

struct rpc_error submission_check_batch(const struct submission *submission,
                                        const struct revision *revision)
{
    if (!submission->batch)
        return RPC_OK;
    bool allowed = revision && revision->batches;
    for (size_t i = 0; allowed && i < submission->count; i++) {
        const struct message *message = &submission->requests[i].message;
        if (text_equal(message->method, "initialize"))
            return RPC_ERROR(RPC_INVALID_REQUEST, "initialize cannot be part of a batch");
        allowed = !envelope_of(message).present;
    }
    return allowed
               ? RPC_OK
               : RPC_ERROR(RPC_INVALID_REQUEST,
                           "Batches ended with revision 2025-03-26: send one message at a time");
}

void submission_hold(struct submission *submission)
{
    submission->holds++;
}

void submission_release(struct submission *submission)
{
    assert(submission->holds > 0);
    if (--submission->holds > 0)
        return;
    if (submission->looking_up)
        backends_forget(&submission->lookup);
    lease_release(&submission->lease);
    list_remove(&submission->link);
    if (submission->batch && submission->answer.length > 0)
        write_array_end(&submission->answer);
    submission->transport->finish(submission, &submission->answer);
    submission_discard(submission);
}

void submission_end(struct submission *submission, struct ending ending)
{
    submission_hold(submission);
    for (size_t i = 0; i < submission->count; i++)
        request_end(&submission->requests[i], ending);
    submission_release(submission);
}

void submission_stop_asking(struct submission *submission)
{
    submission->can_ask = false;
    for (size_t i = 0; i < submission->count; i++)
        submission->requests[i].call.sink.ask = NULL;
}

void submission_lose_client(struct submission *submission)
{
    submission_stop_asking(submission);
    submission_hold(submission);
    for (size_t i = 0; i < submission->count; i++) {
        if (submission->requests[i].call.only_reads)
            request_end(&submission->requests[i], (struct ending){"the client left", false});
    }
    submission_release(submission);
}
