/*
 * A request and its response. A handler sees only requests that passed web/server/inspect.c: the
 * target and the headers hold no NUL or control character, the framing is unambiguous, no
 * single-valued header is repeated, and Host names this server.
 */
#pragma once

#include "core/base/buffer.h"
#include "core/policy/policy.h"
#include "web/workers.h"

enum http_method {
    HTTP_GET = 1 << 0, /* HEAD too, on routes */
    HTTP_POST = 1 << 1,
    HTTP_PUT = 1 << 2,
    HTTP_DELETE = 1 << 3,
    HTTP_OPTIONS = 1 << 4,
    HTTP_HEAD = 1 << 5,
    HTTP_OTHER = 1 << 6,
};

struct http_header {
    const char *name;
    const char *value; /* trimmed; may hold bytes that are not UTF-8 */
    struct http_header *next;
};

/* Ignores case. */
bool http_header_is(const struct http_header *header, const char *name);

struct http_request {
    struct arena *arena;         /* lives until the response is sent */
    const struct policy *policy; /* likewise */
    enum http_method method;
    const char *path;  /* as sent, never decoded */
    const char *query; /* as sent, after the "?"; empty if there is none */
    const struct http_header *headers;
    struct slice body;
    struct address peer; /* the client, as far as trusted proxies vouch for it */
    /* The issuer, but in the loopback spelling that Host used. It never decides access. */
    const char *base_url;
    enum lane lane; /* where the handler is running */

    /*
     * The id of the user or client that the request comes from, or NULL if it is unauthenticated.
     * LANE_TOKEN may leave it NULL. It only shares out queues and fetches, and never decides
     * access.
     */
    const char *requester;
};

/* Why a request was refused, in whatever form the response says it. For the operator. */
struct http_problem {
    const char *code; /* NULL if it was not */
    const char *description;
};

struct http_response {
    struct arena *arena;
    unsigned status;
    struct http_header *headers;
    struct buffer body;
    struct http_problem problem;
    bool broken; /* a header was refused, so a 500 is sent instead */
    bool moved;  /* see http_move_to_lane() */
    enum lane lane;
    void (*continuation)(void *context); /* see http_defer() */
    void *continuation_context;
};

/* RFC 9110 §5.6.2: whether `name` can be a header's. */
bool http_is_token(const char *name);

/* The first header of this name, or NULL. */
const char *http_header(const struct http_request *request, const char *name);

/* Walks the trimmed, non-empty items of a header that is a list, through all of its lines. */
struct http_list {
    const struct http_header *header;
    const char *name;
    char separator;
    struct slice rest;
};

struct http_list http_list_of(const struct http_request *request, const char *name, char separator);
bool http_list_next(struct http_list *list, struct slice *item);

/* NULL if the cookie is missing, or was sent twice with different values. */
const char *http_cookie(const struct http_request *request, const char *name);

/* What follows `scheme` ("Bearer", "Basic") in Authorization; NULL for another scheme or none. */
const char *http_credentials(const struct http_request *request, const char *scheme);

/* Whether Content-Type is `media_type`, with no charset that could be misread as UTF-8. */
bool http_has_content_type(const struct http_request *request, const char *media_type);

/* RFC 9110 §12.5.1. True if there is no Accept. */
bool http_accepts(const struct http_request *request, const char *media_type);

/* Copies both. A value with a control character turns the response into a 500. */
void http_add_header(struct http_response *response, const char *name, const char *value);
void http_remove_header(struct http_response *response, const char *name);

/*
 * Each of these sets the status and the body. Every response is sent with Cache-Control: no-store
 * unless it has a Cache-Control of its own.
 */
void http_send(struct http_response *response, unsigned status, const char *content_type,
               struct slice body);
void http_send_json(struct http_response *response, unsigned status, const json_t *body);

/* {"error": code, "error_description": ...}, in the characters that RFC 6749 §5.2 allows. */
void http_send_error(struct http_response *response, unsigned status, const char *code,
                     const char *description);

/* Copies both. For a refusal that is sent in another form: a page, a redirect or JSON-RPC. */
void http_note_problem(struct http_response *response, const char *code, const char *description);

/* 503 with Retry-After, for a full lane or a database that cannot answer. */
void http_send_unavailable(struct http_response *response, const char *description);

/* 303. */
void http_redirect(struct http_response *response, const char *location);

/* `text` with "?" for each character that an error_description or a challenge may not hold. */
char *http_description(struct arena *arena, const char *text);

/*
 * For a handler that finds it has slow work to do. Returns true if it is not yet on `lane`: the
 * handler then returns, having changed nothing, and is run again from the start on that lane.
 */
bool http_move_to_lane(const struct http_request *request, struct http_response *response,
                       enum lane lane);

/*
 * For a handler on a worker that begins a write, and returns without waiting for it. Once the waker
 * has been called, `continuation` runs on the event loop and answers. It too may move to a lane,
 * where it alone is run again.
 */
struct waker http_defer(struct http_response *response, void (*continuation)(void *context),
                        void *context);
