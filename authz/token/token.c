/* The token endpoint (OAuth 2.1 §3.2). */
#include "authz/token/token.h"

#include "authz/client/client_metadata.h"
#include "authz/client/client_proof.h"
#include "authz/endpoints.h"
#include "authz/refresh_token.h"
#include "authz/sso/id_jag.h"
#include "core/json/write.h"
#include "web/dpop.h"

static const struct {
    const char *name;
    client_request_handler *handler;
} grant_types[] = {
    {"authorization_code", grant_authorization_code},
    {"refresh_token", grant_refresh_token},
    {"client_credentials", grant_client_credentials},
    {DEVICE_CODE_GRANT, grant_device_code},
    {JWT_BEARER_GRANT, grant_jwt_bearer},
};

json_t *token_grant_types(void)
{
    json_t *names = json_array();
    for (size_t i = 0; i < COUNT_OF(grant_types); i++)
        json_array_append_new(names, json_string(grant_types[i].name));
    return names;
}

struct oauth_error token_check_outcome(struct arena *arena, enum issue_outcome outcome,
                                       const char *what)
{
    switch (outcome) {
    case ISSUE_DONE:
        return OAUTH_OK;
    case ISSUE_GONE:
        return invalid_grant(arena_format(arena, "%s has expired or was revoked", what));
    case ISSUE_EXPIRED:
        return invalid_grant(arena_format(arena, "%s has expired", what));
    case ISSUE_REPLAYED:
        return invalid_grant(
            arena_format(arena, "%s was used before, so its grant is now revoked", what));
    case ISSUE_SPENT:
        return invalid_grant(arena_format(arena, "%s was used before", what));
    case ISSUE_SCOPE_CHANGED:
        return temporarily_unavailable("the user has just changed the grant's scopes");
    case ISSUE_KEY_DROPPED:
        return temporarily_unavailable("the signing key has just been dropped");
    case ISSUE_WRONG_KEY:
        return invalid_grant(
            arena_format(arena, "%s needs a DPoP proof of the key that it is bound to", what));
    case ISSUE_PROOF_REPLAYED:
        return client_proof_refuse(arena, DPOP_REPLAYED);
    case ISSUE_TOO_MANY_PROOFS:
        return temporarily_unavailable(DPOP_NO_ROOM);
    case ISSUE_UNAVAILABLE:
        break;
    }
    return oauth_store_unavailable();
}

void token_send(const struct client_request *request, const struct minted *minted,
                const char *refresh_token)
{
    const struct new_tokens *record = &minted->record;
    struct buffer *body = &request->response->body;
    http_send(request->response, 200, "application/json", SLICE_ABSENT);
    write_object(body, NULL);
    write_text(body, "access_token", minted->access_token);
    write_text(body, "token_type", record->dpop_jkt ? "DPoP" : "Bearer");
    write_integer(body, "expires_in", record->access_expires_at - record->issued_at);
    write_text(body, "scope", record->scope);
    write_text(body, "resource", minted->resource);
    write_text(body, "refresh_token", refresh_token);
    write_object_end(body);
}

struct oauth_error token_redeem_code(const struct client_request *request,
                                     const struct digest *hash, const struct grant *grant,
                                     const char *what)
{
    struct authz *authz = request->authz;
    struct minted minted;
    struct oauth_error error = access_token_mint(request, grant, NULL, &minted);
    if (error.code)
        return error;

    const char *refresh_token = NULL;
    struct token_hashes hashes;
    if (request->client.refreshes) {
        refresh_token = refresh_token_first(authz->sealer, request->arena);
        hashes = refresh_token_hashes(authz->sealer, request->arena, refresh_token);
        minted.record.refresh = &hashes;
    }
    enum issue_outcome outcome = store_redeem_code(authz->store, hash, &minted.record);
    if (outcome == ISSUE_DONE)
        token_send(request, &minted, refresh_token);
    return token_check_outcome(request->arena, outcome, what);
}

static client_request_handler *find_grant_type(const struct client_request *request)
{
    const char *name = form_value(&request->form, "grant_type");
    for (size_t i = 0; i < COUNT_OF(grant_types); i++) {
        if (text_equal(name, grant_types[i].name))
            return grant_types[i].handler;
    }
    return NULL;
}

/* Before authentication, because invalid_client makes a client throw its registration away. */
static struct oauth_error check_grant_type(const struct client_request *request)
{
    if (!form_value(&request->form, "grant_type"))
        return invalid_request("grant_type is missing");
    if (!find_grant_type(request))
        return unsupported_grant_type("grant_type must be authorization_code, refresh_token, "
                                      "client_credentials or a URN in grant_types_supported");
    return assertion_is_expected(request) ? id_jag_fetch_keys(request) : OAUTH_OK;
}

static struct oauth_error dispatch(const struct client_request *request)
{
    client_request_handler *handler = find_grant_type(request);
    return handler ? handler(request) : check_grant_type(request);
}

void token_endpoint(void *context, const struct http_request *request,
                    struct http_response *response)
{
    static const struct client_endpoint endpoint = {
        .check = check_grant_type,
        .handle = dispatch,
        .refusal = "token.refused",
        .takes_proof = true,
    };
    client_request_serve(context, request, response, &endpoint);
}
