/* One request and its response while they pass through the lab, before secrets are redacted. */
#pragma once

#include "app/lab/lab.h"
#include "web/form.h"

#define RESOURCE_METADATA_PATH "/.well-known/oauth-protected-resource"
#define OAUTH_METADATA_PATH "/.well-known/oauth-authorization-server"
#define OIDC_METADATA_PATH "/.well-known/openid-configuration"

/* No service can have a path below /lab, except /lab/mcp. */
#define SECOND_ISSUER_PATH "/lab/second"
#define ODD_METADATA_PATH "/lab/resource.json"

struct lab_exchange {
    struct lab *lab;
    struct arena *arena; /* the request's */
    struct http_request *request;
    struct http_response *response;
    uint64_t serial; /* of the transcript in which the request arrived */
    struct entry *entry;
    struct arena *entry_arena;            /* the transcript's, or the request's if that is full */
    const struct service *service;        /* the one that it names, or else the first */
    json_t *parameters;                   /* the query, or the body of a POST */
    const struct fault_definition *fault; /* being applied */
    bool must_wait;                       /* see hold.h */

    /* As in struct entry, or NULL. A change is written back to the response. */
    json_t *reply;
};

/* Sets the entry's step, issuer and place, and the service. Takes the issuer off the path. */
void lab_exchange_classify(struct lab_exchange *exchange);

/* Whether both issuers have an endpoint at this path, each below its own URL. */
bool lab_has_endpoint(const char *path);

/* Sets `parameters`. */
void lab_exchange_read_request(struct lab_exchange *exchange);
const char *lab_exchange_parameter(const struct lab_exchange *exchange, const char *name);

/* Sets a parameter of a POST, for the server to see. */
void lab_exchange_set_parameter(struct lab_exchange *exchange, const char *name, const char *value);

/* The client that Basic credentials name, or NULL. */
const char *lab_exchange_basic_client(const struct lab_exchange *exchange);

/* Answers instead of the server, with an error that a page on any origin may read. */
void lab_exchange_refuse(struct lab_exchange *exchange, unsigned status, const char *code,
                         const char *description);

/* Sets `reply`, and the entry's `is_callback`. */
void lab_exchange_read_reply(struct lab_exchange *exchange);
void lab_exchange_write_reply(struct lab_exchange *exchange);

/* The first header of this name in the response, or NULL. */
const char *lab_exchange_reply_header(const struct lab_exchange *exchange, const char *name);

/* An object of a form's fields, in which a repeated one is an array. Empty if it is malformed. */
json_t *form_to_json(struct arena *arena, struct slice text);
