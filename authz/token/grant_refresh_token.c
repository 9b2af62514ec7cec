/*
 * OAuth 2.1 §4.3. Every use rotates the token, and reuse revokes the grant (§4.3.1). Clients race
 * from several processes, though, so for a short grace period a retired token yields the current
 * one.
 */
#include "authz/refresh_token.h"
#include "authz/token/token.h"

static struct oauth_error find_grant(const struct client_request *request,
                                     const struct token_hashes *presented, struct grant *grant)
{
    enum store_result found =
        store_find_refresh_grant(request->authz->store, request->arena, presented, grant);
    if (store_is_unavailable(found))
        return oauth_store_unavailable();
    if (found != STORE_OK)
        return invalid_grant("the refresh token is unknown, has expired or was revoked");
    if (!text_equal(grant->principal.client_id, request->client.id))
        return invalid_grant("the refresh token was issued to another client");
    if (!request->client.refreshes)
        return unauthorized_client("refresh_token is no longer among the client's grant_types");
    return OAUTH_OK;
}

struct oauth_error grant_refresh_token(const struct client_request *request)
{
    const struct sealer *sealer = request->authz->sealer;
    struct arena *arena = request->arena;
    const char *token = form_value(&request->form, "refresh_token");
    if (!token)
        return invalid_request("refresh_token is missing");

    struct token_hashes presented = refresh_token_hashes(sealer, arena, token);
    struct grant grant;
    struct minted minted;
    struct oauth_error error = find_grant(request, &presented, &grant);
    if (!error.code)
        error = access_token_mint(request, &grant, form_value(&request->form, "scope"), &minted);
    if (error.code)
        return error;

    minted.refresh_token = refresh_token_next(sealer, arena, token);
    minted.record.presented = presented.hash;
    minted.record.refresh.hash = digest_of(slice_of(minted.refresh_token));
    return token_issue(request, FROM_REFRESH_TOKEN, &minted, "the refresh token");
}
