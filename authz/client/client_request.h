/* A form that a client POSTs, with its credentials, to /token or a similar endpoint. */
#pragma once

#include "authz/client/client.h"
#include "core/crypto/dpop_proof.h"
#include "web/form.h"

struct client_request {
    struct authz *authz;
    const struct client_endpoint *endpoint;
    const struct http_request *http;
    struct http_response *response;
    struct arena *arena;
    const struct policy *policy;
    int64_t now;
    struct form form;               /* nothing in it is repeated but "resource" */
    struct client client;           /* authenticated */
    const struct dpop_proof *proof; /* verified but not yet spent; NULL if none was sent */

    const struct foreign_jwt *workload_token; /* verified, if it is what authenticated the client */
};

typedef struct oauth_error client_request_handler(const struct client_request *request);

struct client_endpoint {
    client_request_handler *check;  /* of the form alone, before the client is known; or NULL */
    client_request_handler *handle; /* sends the response itself, unless it returns an error */
    const char *refusal;            /* the event under which an error is audited */
    bool takes_proof;               /* it reads the DPoP header */
    bool begins_login;              /* a client's metadata document is fetched, as for /authorize */
};

/* Reads the form, authenticates the client, lets `endpoint` answer, and sends any error. */
void client_request_serve(struct authz *authz, const struct http_request *http,
                          struct http_response *response, const struct client_endpoint *endpoint);

typedef struct oauth_error client_request_continuation(const struct client_request *request,
                                                       void *context);

/* http_defer() for a handler here, which then returns no error. The continuation may return one. */
struct waker client_request_defer(const struct client_request *request,
                                  client_request_continuation *continuation, void *context);
