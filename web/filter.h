/*
 * An optional stage between the network and everything that answers requests. With a filter the
 * server reads each body before it checks the headers, so a filter also sees the requests that
 * would have been refused unread. It never sees one that is malformed or is for another Host. Its
 * functions run on the event loop.
 */
#pragma once

#include "web/http.h"

struct http_exchange;

struct http_filter {
    /*
     * May replace the path, the query, the headers and the body with others in the request's
     * arena. Setting the response's status answers the request in the server's place. Returns the
     * `state` for on_reply(), or NULL to hear no more of this request.
     */
    void *(*on_request)(void *context, struct http_request *request,
                        struct http_response *response);

    /*
     * Called for a request whose headers the server has accepted. True keeps it waiting until
     * http_filter_resume(), which must come once, and before the server stops. The request may be
     * given another policy, with a reference that the server releases.
     */
    bool (*on_accepted)(void *state, struct http_exchange *exchange);

    /*
     * May change the response, but not the body of an event stream, which is still being written.
     * False closes the connection with nothing sent. Not called if the peer has left.
     */
    bool (*on_reply)(void *state, struct http_response *response);

    void *context;
};

void http_filter_resume(struct http_exchange *exchange);
