/* What passed between the client and the lab in one scenario. It holds no secret (redact.h). */
#pragma once

#include "app/lab/faults/fault.h"
#include "web/http.h"

enum step {
    STEP_ANY,
    STEP_MCP,
    STEP_RESOURCE_METADATA,
    STEP_SERVER_METADATA,
    STEP_REGISTER,
    STEP_AUTHORIZE,
    STEP_TOKEN,
    STEP_OTHER,
};

enum issuer {
    ISSUER_ANY,
    ISSUER_FIRST,
    ISSUER_SECOND,
};

/* Where metadata was sought. Within each kind, these are in the order that clients must try. */
enum place {
    PLACE_NONE,
    PLACE_ODD_URL, /* which a client can learn only from a challenge */
    PLACE_PATH,
    PLACE_ROOT,
    PLACE_OAUTH,
    PLACE_OIDC_INSERTED,
    PLACE_OIDC_APPENDED,
    PLACE_NOWHERE,
};

/* One request as the client sent it, and its reply as the client got it. */
struct entry {
    struct entry *next;
    size_t number; /* from 1, in order of arrival */
    int64_t at_ms; /* since the first request */
    enum step step;
    enum place place;
    enum issuer issuer;       /* whose endpoint this is */
    enum issuer named_issuer; /* the one that resource metadata named at the time */
    bool faults[FAULT_COUNT];
    bool refused_as_sloppy;

    enum http_method method;
    const char *path;
    json_t *headers; /* the few that matter here */
    json_t *query;
    json_t *body;               /* of an MCP message, only the method */
    const char *bearer;         /* or NULL */
    const char *client_id;      /* however it was sent, or as a registration issued it; or NULL */
    const char *authentication; /* "none", "client_secret_basic" and so on */
    const char *verifier_hash;  /* the code_challenge that code_verifier answers, or NULL */
    bool names_service;         /* `resource` is the canonical URI of a service */
    bool is_opening;            /* an MCP request that starts a connection */
    bool is_call;               /* one that asks for something, such as tools/list */

    unsigned status; /* 0 while there is no reply */
    bool dropped;
    bool is_callback; /* the reply sends the browser back to the client */
    json_t *reply_headers;
    json_t *reply; /* a JSON body, or the parameters of a callback or a challenge */
};

/* How the client's process ended, which its HTTP requests cannot show. */
struct client_ending {
    bool known;
    bool crashed; /* by a signal of its own */
    bool timed_out;
    int64_t status;
    const char *output; /* NULL if the lab was not told */
};

struct transcript {
    struct arena arena;
    struct entry *first;
    struct entry *last;
    size_t bytes;
    size_t omitted; /* requests that came after it was full */
    struct client_ending ending;
    bool client_can_log_in; /* it has logged in, in this scenario or an earlier one */
};

/* Adds a zeroed entry. NULL if the transcript is full. */
struct entry *transcript_add(struct transcript *transcript);

/* Empties it, but for `client_can_log_in`. */
void transcript_clear(struct transcript *transcript);

/* A text parameter of the request or of the reply; NULL if there is none, or no entry. */
const char *entry_sent(const struct entry *entry, const char *name);
const char *entry_got(const struct entry *entry, const char *name);

bool entry_succeeded(const struct entry *entry);

/* What to look for. A member left zero matches anything. */
struct pattern {
    enum step step;
    enum fault fault;
    enum issuer issuer;
    enum http_method method;
    unsigned status;
    bool succeeded;
    bool is_call;
    bool is_callback;
    bool has_bearer;
    const char *bearer;
    const char *client_id;
    const char *grant_type;
    const char *sent[2]; /* a name and its value; a NULL value matches nothing */
    const char *got[2];
};

/* The first match at or after `from`, which may be NULL. */
const struct entry *entry_find(const struct entry *from, const struct pattern *pattern);
const struct entry *entry_next(const struct entry *entry);

#define FIND(transcript, ...) entry_find((transcript)->first, &(struct pattern){__VA_ARGS__})
#define FIND_AFTER(entry, ...) entry_find(entry_next(entry), &(struct pattern){__VA_ARGS__})
#define EACH(name, transcript, ...)                                                                \
    for (const struct entry *name = FIND(transcript, __VA_ARGS__); name;                           \
         name = FIND_AFTER(name, __VA_ARGS__))

/* The token reply that issued the bearer token of `entry`, or NULL. */
const struct entry *transcript_token_origin(const struct transcript *transcript,
                                            const struct entry *entry);
