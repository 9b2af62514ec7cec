/*
 * One blocking request to a URL that cannot be trusted, for LANE_OUTBOUND. It is https only,
 * follows no redirect, ignores proxy variables, is capped in size and time, and connects only to
 * addresses that outbound_may_connect() allows, whatever the name resolved to a moment before.
 * That holds through outbound.proxy too: see web/fetch_route.h.
 */
#pragma once

#include "core/policy/policy.h"

struct fetch_request {
    const char *url;
    const struct outbound_settings *outbound;
    const char *form;          /* an encoded form to POST; NULL to GET */
    const char *authorization; /* the header's value, or NULL */
    /* The operator chose this server, so it may be at any address, and use http on loopback. */
    bool is_trusted_host;

    /* Each of these may be left out. */
    const char *content_type;      /* of `form`, if that is some other text */
    const char *accept;            /* in place of application/json */
    bool is_head;                  /* in place of GET */
    struct strings wanted_headers; /* names, for `fetched.headers` */
    int64_t timeout_ms;            /* in place of five seconds */
    const _Atomic bool *cancelled; /* once set, the fetch fails within a second */
    struct strings headers;        /* further ones, as lines with no line break */
    const char *ca_directory;      /* of authorities, in place of the system's */
    bool may_use_loopback_http;    /* though it is not trusted, so outbound.allowPrivate applies */
    /*
     * The trusted host is a service's upstream, and is reached as that service's calls reach it:
     * over http too, and by the proxy variables in place of outbound.proxy.
     */
    bool is_upstream;
};

struct fetched {
    long status;           /* 0 if no whole response came */
    const char *problem;   /* NULL exactly when there is `json`; tells nothing of our network */
    const char *no_route;  /* why the host was not reached, for the operator alone; or NULL */
    const json_t *json;    /* the object in a 200 response */
    struct slice body;     /* whatever the status */
    const char **headers;  /* with a `status`: the value of each wanted header, or NULL */
    int64_t fresh_seconds; /* how long the response may be reused, at most a day */
};

/* How `problem` begins when there is `no_route`. */
#define FETCH_UNREACHED "this server cannot reach its host"

/* What an operator can do when the metadata documents of clients are out of reach. */
#define FETCH_CURE                                                                                 \
    "set outbound.proxy, or pin the document under cimd.pinned, or set cimd.enabled to false so "  \
    "that "                                                                                        \
    "clients register instead"

struct fetched fetch_json(struct arena *arena, const struct fetch_request *request);

/* The `authorization` of an OAuth client. */
const char *fetch_basic_credentials(struct arena *arena, const char *client_id, const char *secret);

/* Each is NULL if the response lacks it. */
struct cache_headers {
    const char *cache_control;
    const char *expires;
    const char *date;
    const char *age;
};

/* RFC 9111 §4.2, within our bounds. `now` stands in for a missing Date. */
int64_t fetch_freshness(const struct cache_headers *headers, int64_t now);
