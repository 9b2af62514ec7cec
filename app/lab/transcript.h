/* What passed between the client and the lab in one scenario. It holds no secret (redact.h). */
#pragma once

#include "app/lab/faults/fault.h"
#include "web/http.h"

/* What kind of client is under test. */
enum profile {
    PROFILE_MCP,
    PROFILE_OAUTH, /* it knows nothing of MCP, and is done when it has a token */
};

enum step {
    STEP_ANY,
    STEP_MCP,
    STEP_RESOURCE_METADATA,
    STEP_SERVER_METADATA,
    STEP_REGISTER,
    STEP_AUTHORIZE,    /* an authorization request, in a URL or pushed */
    STEP_PUSHED_LOGIN, /* the browser opens a request_uri */
    STEP_DEVICE,       /* a device authorization request */
    STEP_EXCHANGE,     /* a token exchange at the identity provider */
    STEP_TOKEN,
    STEP_OTHER,
    STEP_CONTROL, /* no request of the client: the tester used a control */
    STEP_COUNT,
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
    unsigned run;  /* from 1 */
    enum step step;
    enum place place;
    enum issuer issuer;       /* whose endpoint this is */
    enum issuer named_issuer; /* the one that resource metadata named at the time */
    bool faults[FAULT_COUNT];
    bool refused_as_sloppy;
    const char *control; /* what the lab did, in a STEP_CONTROL */

    enum http_method method;
    const char *path;
    json_t *headers; /* the few that matter here */
    json_t *query;
    json_t *body;               /* of an MCP message, only the method */
    const char *bearer;         /* the access token, in either scheme; or NULL */
    json_t *proof;              /* the claims of a DPoP header, and its key's "jkt"; or NULL */
    const char *client_id;      /* however it was sent, or as a registration issued it; or NULL */
    const char *authentication; /* "none", "client_secret_basic" and so on */
    const char *verifier_hash;  /* the code_challenge that code_verifier answers, or NULL */
    bool names_service;         /* `resource` is the canonical URI of a service */
    bool is_opening;            /* an MCP request that starts a connection */
    bool is_call;               /* one that asks for something, such as tools/list */
    const struct entry *token_origin; /* the reply that issued `bearer`, or NULL */

    unsigned status; /* 0 while there is no reply */
    bool dropped;
    bool served;      /* its token was accepted; in PROFILE_OAUTH, also if it got one */
    bool is_callback; /* the reply sends the browser back to the client */
    json_t *reply_headers;
    json_t *reply; /* a JSON body, or the parameters of a callback or a challenge */
};

/* How the client's process ended, which its HTTP requests cannot show. */
struct client_ending {
    bool known;
    bool crashed; /* by a signal of its own */
    bool timed_out;
    bool has_status; /* not if the tester only marked the run as finished */
    int64_t status;
    const char *output; /* NULL if the lab was not told */
    bool output_is_cut; /* its beginning is missing */
};

/* Reads an exit status as a shell gives it: 128 + N for signal N, and 124 from timeout(1). */
struct client_ending ending_of_status(int64_t status);

/* What runs with no trap in them have shown of the client. It outlasts a scenario. */
struct client_abilities {
    bool logs_in;
    bool shows_errors; /* that the right issuer sends to its redirect URI */
};

/* A scenario may see several runs of the client. Rules judge the latest, and FIND starts there. */
struct transcript {
    struct arena arena;
    enum profile profile;
    struct client_abilities abilities;
    const struct entry *earliest; /* of all runs */
    const struct entry *first;    /* of the latest run */
    /* Before `first` if the runs in between may have been one client that starts over. */
    const struct entry *first_attempt;
    struct entry *last;
    size_t bytes;
    size_t omitted;              /* requests that came after it was full */
    struct client_ending ending; /* of the latest run */
};

/* Adds a zeroed entry to the latest run. NULL if the transcript is full. */
struct entry *transcript_add(struct transcript *transcript);

/* Empties it, but for `profile` and `abilities`. */
void transcript_clear(struct transcript *transcript);

/* A text parameter of the request or of the reply; NULL if there is none, or no entry. */
const char *entry_sent(const struct entry *entry, const char *name);
const char *entry_got(const struct entry *entry, const char *name);

bool entry_succeeded(const struct entry *entry);
bool entry_has_proof(const struct entry *entry);
bool entry_is_push(const struct entry *entry);
bool entry_has_assertion(const struct entry *entry);

/* Enterprise-Managed Authorization §5 asks for no `resource` beside an ID-JAG, which has its own.
 */
bool entry_may_lack_resource(const struct transcript *transcript, const struct entry *entry);

/* Whether a token request brought the client an access token. */
bool entry_got_token(const struct entry *entry);

/* Whether the client's token was refused, or its request for one failed. */
bool entry_is_setback(const struct entry *entry);

/* Whether the client got what it came for: the result of a call, or in PROFILE_OAUTH a token. */
bool entry_is_goal(const struct entry *entry);

/* What to look for. A member left zero matches anything. */
struct pattern {
    enum step step;
    enum fault fault;
    enum issuer issuer;
    enum http_method method;
    unsigned status;
    bool succeeded;
    bool served;
    bool is_call;
    bool is_callback;
    bool has_bearer;
    const char *bearer;
    const char *client_id;
    const char *grant_type;
    const char *sent[2]; /* a name and its value; a NULL value matches nothing */
    const char *got[2];
    bool (*is)(const struct entry *entry);
};

/* The first match at or after `from`, which may be NULL. */
const struct entry *entry_find(const struct entry *from, const struct pattern *pattern);
const struct entry *entry_next(const struct entry *entry);

#define FIND(transcript, ...) entry_find((transcript)->first, &(struct pattern){__VA_ARGS__})
#define FIND_IN_ANY_RUN(transcript, ...)                                                           \
    entry_find((transcript)->earliest, &(struct pattern){__VA_ARGS__})
#define FIND_AFTER(entry, ...) entry_find(entry_next(entry), &(struct pattern){__VA_ARGS__})
#define EACH(name, transcript, ...)                                                                \
    for (const struct entry *name = FIND(transcript, __VA_ARGS__); name;                           \
         name = FIND_AFTER(name, __VA_ARGS__))
