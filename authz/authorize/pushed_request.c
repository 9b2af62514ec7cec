#include "authz/authorize/pushed_request.h"

#include "authz/client/client_proof.h"
#include "authz/endpoints.h"
#include "web/dpop.h"

#include <inttypes.h>
#include <string.h>

#define URI_PREFIX "urn:ietf:params:oauth:request_uri:"
#define URI_SECONDS 300
#define PURPOSE "pushed request"

/* Codes that one user may get from pushed requests in the hour for which each is remembered. */
#define USES_PER_USER 10000

/* After the prefix come the expiry and the request, under one seal. */
static const char *request_uri(const struct page_request *page,
                               const struct authorization *authorization, int64_t expires_at)
{
    struct arena *arena = page->arena;
    const char *text = arena_format(arena, "%" PRId64 " %s", expires_at,
                                    authorization_to_text(arena, authorization));
    return arena_format(arena, URI_PREFIX "%s",
                        seal(page->authz->sealer, arena, PURPOSE, SLICE_ABSENT, slice_of(text)));
}

/* The proof does no more than dpop_jkt, which anyone may send, so a full record refuses nobody. */
static struct oauth_error spend_proof(const struct client_request *request)
{
    struct single_use use = client_proof_anonymous_use(request->proof);
    enum spend_outcome spent = store_spend(request->authz->store, &use);
    if (spent == SPEND_REPEATED)
        return client_proof_refuse(request->arena, DPOP_REPLAYED);
    return spent == SPEND_UNAVAILABLE ? oauth_store_unavailable() : OAUTH_OK;
}

/* §2.1 and §2.2. */
static struct oauth_error push(const struct client_request *request)
{
    if (form_value(&request->form, "request_uri"))
        return invalid_request("request_uri cannot be pushed");
    if (form_value(&request->form, "request"))
        return (struct oauth_error){"request_not_supported",
                                    "send the parameters in the form, not in a request object",
                                    400};
    struct page_request page = {
        .authz = request->authz,
        .request = request->http,
        .response = request->response,
        .arena = request->arena,
        .form = request->form,
    };
    struct authorization authorization;
    struct oauth_error error = authorization_read_pushed(
        &page, &request->client, request->proof ? request->proof->jkt : NULL, &authorization);
    if (!error.code && request->proof)
        error = spend_proof(request);
    if (error.code)
        return error;
    const char *uri = request_uri(&page, &authorization, request->now + URI_SECONDS);
    json_t *body = json_pack("{ss si}", "request_uri", uri, "expires_in", URI_SECONDS);
    http_send_json(request->response, 201, arena_json(request->arena, body));
    return OAUTH_OK;
}

void push_endpoint(void *context, const struct http_request *request,
                   struct http_response *response)
{
    static const struct client_endpoint endpoint = {
        .handle = push,
        .refusal = "pushed_request.refused",
        .takes_proof = true,
        .begins_login = true,
    };
    client_request_serve(context, request, response, &endpoint);
}

static struct digest id_of(struct arena *arena, const struct authorization *authorization)
{
    return digest_of(slice_of(arena_format(arena, "request %s", authorization->id)));
}

const struct single_use *pushed_request_use(const struct page_request *page,
                                            const struct authorization *authorization)
{
    if (!authorization->is_pushed)
        return NULL;
    struct single_use *use = arena_new(page->arena, sizeof *use);
    *use = (struct single_use){
        .id = id_of(page->arena, authorization),
        .expires_at = authorization->expires_at,
        .holder = arena_format(page->arena, "pushed:%s", page->user->id),
        .limit = USES_PER_USER,
    };
    return use;
}

static struct oauth_error invalid_request_uri(const char *description)
{
    return (struct oauth_error){"invalid_request_uri", description, 400};
}

static struct oauth_error check_uri(const struct page_request *page, const char **request)
{
    struct slice uri = slice_of(form_value(&page->form, "request_uri"));
    if (!form_value(&page->form, "client_id"))
        return invalid_request("client_id is missing");
    if (!slice_starts_with(uri, URI_PREFIX))
        return invalid_request_uri("request_uri must be one that /par returned");
    struct slice rest = unseal(page->authz->sealer, page->arena, PURPOSE, SLICE_ABSENT,
                               slice_after(uri, strlen(URI_PREFIX)));
    struct slice expiry;
    int64_t expires_at = 0;
    if (!slice_next(&rest, ' ', &expiry) || !slice_to_integer(expiry, &expires_at))
        return invalid_request_uri("request_uri is unknown");
    if (expires_at <= clock_seconds(page->authz->clock))
        return invalid_request_uri("this request waited too long; connect again from the app");
    *request = arena_text(page->arena, rest);
    return OAUTH_OK;
}

/* After an error the redirect URI is left unset, so the user is told and the client is not. */
struct oauth_error pushed_request_open(const struct page_request *page,
                                       struct authorization *authorization)
{
    const char *request = NULL;
    struct authorization opened;
    *authorization = (struct authorization){0};
    struct oauth_error error = check_uri(page, &request);
    if (!error.code)
        error = authorization_from_text(page, request, &opened);
    if (error.code)
        return error;
    if (!text_equal(opened.client.id, form_value(&page->form, "client_id")))
        return invalid_request_uri("request_uri was pushed by another client");
    authorization->client = opened.client;
    struct digest id = id_of(page->arena, &opened);
    enum store_result unspent = store_check_unspent(page->authz->store, &id);
    if (store_is_unavailable(unspent))
        return oauth_store_unavailable();
    if (unspent != STORE_OK)
        return invalid_request_uri("this request has been answered; connect again from the app");
    *authorization = opened;
    return OAUTH_OK;
}
