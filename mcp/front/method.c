#include "mcp/front/method.h"

#include "mcp/front/identity.h"
#include "mcp/front/listen.h"
#include "mcp/front/question.h"
#include "mcp/front/submission.h"

#include <string.h>
#include <strings.h>

static void not_found(struct request *request, const struct catalogue *catalogue)
{
    (void)catalogue;
    request_fail(request, RPC_ERROR(RPC_METHOD_NOT_FOUND, arena_format(&request->submission->arena,
                                                                       "Method not found: %.128s",
                                                                       request->message.method)));
}

static void ping(struct request *request, const struct catalogue *catalogue)
{
    (void)catalogue;
    request_answer(request, SLICE("{}"));
}

/* Tasks were redesigned between the eras, under the same names. */
static void relay_within_era(struct request *request, const struct catalogue *catalogue)
{
    if (catalogue->era == request->submission->caller.era)
        request_relay(request, catalogue);
    else
        not_found(request, catalogue);
}

static void set_level(struct request *request, const struct catalogue *catalogue)
{
    (void)catalogue;
    struct session *session = request->submission->session;
    enum log_level level = log_level_read(span_get(request->message.params, "level"));
    if (level == LEVEL_NONE) {
        request_fail(request,
                     RPC_ERROR(RPC_INVALID_PARAMS, "\"level\" must be a syslog level, from "
                                                   "\"debug\" to \"emergency\""));
        return;
    }
    session_set_log_level(session, level);
    LIST_EACH (link, &session->submissions) {
        struct submission *open = CONTAINER_OF(link, struct submission, link);
        open->log_level = level;
        for (size_t i = 0; i < open->count; i++)
            open->requests[i].call.log_level = level;
    }
    request_answer(request, SLICE("{}"));
}

/* NULL once the request has been refused. */
static const char *subscribed_uri(struct request *request, const struct catalogue *catalogue)
{
    if (!catalogue_declares(catalogue, "resources", "subscribe")) {
        not_found(request, catalogue);
        return NULL;
    }
    struct slice span = span_get(request->message.params, "uri");
    const char *uri =
        span.length <= SUBSCRIBED_URI_MAX ? span_text(&request->submission->arena, span) : NULL;
    if (!uri)
        request_fail(request, RPC_ERROR(RPC_INVALID_PARAMS, "\"uri\" must be a URI of up to 4 KB"));
    return uri;
}

static void subscribe(struct request *request, const struct catalogue *catalogue)
{
    struct session *session = request->submission->session;
    const char *uri = subscribed_uri(request, catalogue);
    if (!uri)
        return;
    session_use(session, &request->submission->auth);
    if (session_subscribe(session, uri))
        request_answer(request, SLICE("{}"));
    else
        request_fail(request, RPC_ERROR(RPC_INVALID_REQUEST,
                                        session->watching
                                            ? "This session or account has too many subscriptions"
                                            : "Updates need a session: send its Mcp-Session-Id"));
}

static void unsubscribe(struct request *request, const struct catalogue *catalogue)
{
    const char *uri = subscribed_uri(request, catalogue);
    if (!uri)
        return;
    session_unsubscribe(request->submission->session, uri);
    request_answer(request, SLICE("{}"));
}

static void initialized(struct request *request, const struct catalogue *catalogue)
{
    (void)catalogue;
    request->submission->session->ready = true;
    session_use(request->submission->session, &request->submission->auth);
}

/* Some clients give concurrent requests one id. If it names two, neither is cancelled. */
static struct request *only_open_request(struct session *session, struct slice id)
{
    struct request *found = NULL;
    LIST_EACH (link, &session->submissions) {
        struct submission *open = CONTAINER_OF(link, struct submission, link);
        for (size_t i = 0; i < open->count; i++) {
            struct request *request = &open->requests[i];
            if (request->message.kind != MESSAGE_REQUEST || request->state == REQUEST_DONE ||
                !slice_equal(request->message.id, id))
                continue;
            if (found)
                return NULL;
            found = request;
        }
    }
    return found;
}

static void cancelled(struct request *request, const struct catalogue *catalogue)
{
    (void)catalogue;
    struct session *session = request->submission->session;
    struct slice id = span_get(request->message.params, "requestId");
    struct request *target = session ? only_open_request(session, id) : NULL;
    if (target && !text_equal(target->message.method, "initialize") &&
        submission_may_be_ended_by(target->submission, &request->submission->auth))
        request_cancel(target);
}

static void progress(struct request *request, const struct catalogue *catalogue)
{
    (void)catalogue;
    question_progress(&request->submission->session->questions, &request->submission->caller,
                      request->message.params);
}

static void answer(struct request *request, const struct catalogue *catalogue)
{
    (void)catalogue;
    question_answer(&request->submission->session->questions, &request->submission->caller,
                    &request->message);
}

static void forward(struct request *request, const struct catalogue *catalogue)
{
    (void)catalogue;
    struct submission *submission = request->submission;
    backends_notify(submission->front->backends, &submission->caller, request->message.method,
                    request->message.params);
}

static void drop(struct request *request, const struct catalogue *catalogue)
{
    (void)request;
    (void)catalogue;
}

#define OLD METHOD_HANDSHAKE
#define NEW METHOD_PER_REQUEST
#define BACKEND METHOD_NEEDS_BACKEND
#define RELAYED (OLD | NEW | BACKEND)

static const struct method requests[] = {
    {"tools/call", RELAYED | METHOD_CALLS_TOOL, SCOPE_WRITE, request_relay},
    {"tools/list", RELAYED | METHOD_CACHEABLE | METHOD_LISTS_TOOLS, SCOPE_READ, request_relay},
    {"resources/read", RELAYED | METHOD_CACHEABLE, SCOPE_READ, request_relay},
    {"resources/list", RELAYED | METHOD_CACHEABLE, SCOPE_READ, request_relay},
    {"resources/templates/list", RELAYED | METHOD_CACHEABLE, SCOPE_READ, request_relay},
    {"prompts/list", RELAYED | METHOD_CACHEABLE, SCOPE_READ, request_relay},
    {"prompts/get", RELAYED, SCOPE_READ, request_relay},
    {"completion/complete", RELAYED, SCOPE_READ, request_relay},

    {"initialize", OLD | BACKEND, SCOPE_READ, identity_initialize},
    {"ping", OLD | METHOD_WHILE_STOPPING, SCOPE_READ, ping},
    {"logging/setLevel", OLD, SCOPE_READ, set_level},
    {"resources/subscribe", OLD | BACKEND, SCOPE_READ, subscribe},
    {"resources/unsubscribe", OLD | BACKEND, SCOPE_READ, unsubscribe},

    {"server/discover", NEW | BACKEND | METHOD_CACHEABLE, SCOPE_READ, identity_discover},
    {"subscriptions/listen", NEW | BACKEND | METHOD_STREAMS, SCOPE_READ, listen_serve},

    /* These also need what the call that created the task did: see mcp/backend/relay/tasks.h. */
    {"tasks/get", RELAYED | METHOD_WHILE_STOPPING, SCOPE_READ, relay_within_era},
    {"tasks/cancel", RELAYED | METHOD_WHILE_STOPPING, SCOPE_READ, relay_within_era},
    {"tasks/result", OLD | BACKEND | METHOD_WHILE_STOPPING, SCOPE_READ, relay_within_era},
    {"tasks/list", OLD | BACKEND, SCOPE_READ, relay_within_era},
    {"tasks/update", NEW | BACKEND | METHOD_WHILE_STOPPING, SCOPE_READ, relay_within_era},
};

static const struct method notifications[] = {
    {"notifications/cancelled", OLD | NEW, SCOPE_READ, cancelled},
    {"notifications/initialized", OLD, SCOPE_READ, initialized},
    {"notifications/progress", OLD, SCOPE_READ, progress},
    {"notifications/roots/list_changed", OLD, SCOPE_READ, forward},
    {"notifications/tasks/status", OLD, SCOPE_READ, forward},
};

static const struct method unknown_request = {NULL, RELAYED, SCOPE_WRITE, request_relay};
static const struct method refused_request = {NULL, OLD | NEW, SCOPE_READ, not_found};
static const struct method unknown_notification = {NULL, OLD, SCOPE_WRITE, forward};
static const struct method dropped = {NULL, OLD | NEW, SCOPE_READ, drop};
static const struct method response = {NULL, OLD, SCOPE_READ, answer};

static const struct method *find(const struct method *rows, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(rows[i].name, name) == 0)
            return &rows[i];
    return NULL;
}

static bool is_visible_ascii(const char *name)
{
    for (const char *at = name; *at; at++)
        if (*at <= ' ' || *at > '~')
            return false;
    return true;
}

/*
 * A backend that ignores case or trims might take "Tools/Call" for tools/call, and one that ignores
 * ids might run a request that came as a notification, or the reverse. Neither has passed the
 * check of what it would then be, so neither is relayed.
 */
static const struct method *row_of(const struct message *message)
{
    const char *name = message->method;
    bool is_request = message->kind == MESSAGE_REQUEST;
    const struct method *row = is_request ? find(requests, COUNT_OF(requests), name)
                                          : find(notifications, COUNT_OF(notifications), name);
    if (row)
        return strcmp(row->name, name) == 0 ? row : NULL;
    bool named_as_notification = strncasecmp(name, "notifications/", strlen("notifications/")) == 0;
    if (!is_visible_ascii(name) || named_as_notification == is_request)
        return NULL;
    return is_request ? &unknown_request : &unknown_notification;
}

const struct method *method_of(const struct message *message, enum era era)
{
    const struct method *row = message->kind == MESSAGE_RESPONSE ? &response : row_of(message);
    if (row && row->traits & (era == ERA_HANDSHAKE ? METHOD_HANDSHAKE : METHOD_PER_REQUEST))
        return row;
    return message->kind == MESSAGE_REQUEST ? &refused_request : &dropped;
}
