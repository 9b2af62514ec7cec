#include "authz/client/client_request.h"

#include "authz/client/client_authentication.h"
#include "authz/client/client_proof.h"
#include "store/audit/audit.h"
#include "web/dpop.h"

/* RFC 6749 §3.2. RFC 8707 §2 lets "resource" repeat. */
static struct oauth_error read_form(struct client_request *request)
{
    static const char *const repeatable[] = {"resource", NULL};
    if (!http_has_content_type(request->http, "application/x-www-form-urlencoded"))
        return invalid_request("the body must be application/x-www-form-urlencoded, in UTF-8");
    const char *problem = form_parse(request->arena, request->http->body, &request->form);
    if (problem)
        return invalid_request(problem);
    const char *repeated = form_repeated(&request->form, repeatable);
    if (repeated)
        return invalid_request(arena_format(request->arena, "%.24s is repeated", repeated));
    return OAUTH_OK;
}

static void refuse(const struct client_request *request, struct oauth_error error)
{
    /* RFC 6749 §5.2. Sent to any other client, the challenge would hide the error from it. */
    if (error.status == 401 && http_credentials(request->http, "Basic"))
        http_add_header(request->response, "WWW-Authenticate", "Basic realm=\"postern\"");
    oauth_send_error(request->response, error);
    if (dpop_asks_for_nonce(error.code))
        return;
    /* After a 503, the same request may be sent again. */
    if (error.status != 503)
        client_proof_discard(request);

    /* The id is that of a client we know, or NULL: an unknown one may be a misplaced secret. */
    const char *detail = arena_format(request->arena, "%s: %s", error.code, error.description);
    store_audit_later(request->authz->store,
                      &(struct audit_event){.event = request->endpoint->refusal,
                                            .client_id = request->client.id,
                                            .detail = detail});
}

/*
 * A nonce is asked for first, so that the client's assertion is still unspent when it tries again.
 * Any other fault of the proof is told once the audit log can name the client.
 */
static struct oauth_error authenticate(struct client_request *request)
{
    struct oauth_error of_proof = client_proof_check(request);
    if (dpop_asks_for_nonce(of_proof.code))
        return of_proof;
    struct oauth_error error = client_authenticate(request);
    return error.code ? error : of_proof;
}

void client_request_serve(struct authz *authz, const struct http_request *http,
                          struct http_response *response, const struct client_endpoint *endpoint)
{
    struct client_request request = {
        .authz = authz,
        .endpoint = endpoint,
        .http = http,
        .response = response,
        .arena = http->arena,
        .policy = http->policy,
        .now = clock_seconds(authz->clock),
    };
    struct oauth_error error = read_form(&request);
    if (!error.code && endpoint->check)
        error = endpoint->check(&request);
    if (!error.code)
        error = authenticate(&request);
    if (response->moved)
        return;
    if (!error.code)
        error = endpoint->handle(&request);
    if (error.code)
        refuse(&request, error);
    http_add_header(response, "Pragma", "no-cache"); /* RFC 6749 §5.1 */
}

struct deferred_request {
    struct client_request request;
    client_request_continuation *continuation;
    void *context;
};

static void finish(void *context)
{
    const struct deferred_request *deferred = context;
    struct oauth_error error = deferred->continuation(&deferred->request, deferred->context);
    if (error.code)
        refuse(&deferred->request, error);
}

struct waker client_request_defer(const struct client_request *request,
                                  client_request_continuation *continuation, void *context)
{
    struct deferred_request *deferred = arena_new(request->arena, sizeof *deferred);
    *deferred = (struct deferred_request){*request, continuation, context};
    return http_defer(request->response, finish, deferred);
}
