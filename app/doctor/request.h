/*
 * One request to the operator's own public URL, as a client would make it. It follows no redirect,
 * ignores proxy variables, and is capped in size and time.
 */
#pragma once

#include "core/base/text.h"

struct doctor_request {
    const char *url;
    const char *ca_file;    /* NULL: the system's authorities */
    struct strings headers; /* whole lines */
    const char *json;       /* to POST; NULL to GET */
    bool first_event;       /* done once an event has come, though the response goes on */
};

enum request_failure {
    FAILURE_NONE,
    FAILURE_NO_CONNECTION,
    FAILURE_NO_TLS,
    FAILURE_BAD_CERTIFICATE,
    FAILURE_NO_ANSWER,
};

struct doctor_response {
    enum request_failure failure;
    const char *why; /* in libcurl's words */
    int local_port;
    int64_t certificate_expires_at; /* 0 without TLS */

    long status;
    const json_t *json;    /* the body, or NULL if it is not JSON */
    const char *location;  /* this and the next are headers, and empty if missing */
    const char *challenge; /* WWW-Authenticate */
};

/* Call this only between curl_global_init() and curl_global_cleanup(). */
struct doctor_response doctor_request_send(struct arena *arena,
                                           const struct doctor_request *request);
