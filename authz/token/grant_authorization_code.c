/* OAuth 2.1 §4.1.3. */
#include "authz/authorize/pkce.h"
#include "authz/client/redirect_uri.h"
#include "authz/refresh_token.h"
#include "authz/token/token.h"
#include "store/oauth/codes.h"

/*
 * These checks run before the code is spent or found to be replayed. So someone who only saw a code
 * can neither use it up nor get its grant revoked.
 */
static struct oauth_error check_code(const struct client_request *request,
                                     const struct stored_code *code)
{
    const char *redirect_uri = form_value(&request->form, "redirect_uri");
    const char *verifier = form_value(&request->form, "code_verifier");
    if (!text_equal(code->grant.principal.client_id, request->client.id))
        return invalid_grant("the code was issued to another client");
    /* OAuth 2.1 dropped this parameter, since PKCE does its work; §10.2 checks it when sent. */
    if (redirect_uri && !text_equal(redirect_uri, code->redirect_uri))
        return invalid_grant("redirect_uri differs from the authorization request");
    if (!verifier)
        return invalid_request("code_verifier is missing");
    if (!pkce_verify(code->challenge, verifier))
        return invalid_grant("code_verifier does not match code_challenge");
    /* RFC 9449 §10. */
    if (code->dpop_jkt && !(request->proof && text_equal(request->proof->jkt, code->dpop_jkt)))
        return invalid_grant("the code needs a DPoP proof of the key that dpop_jkt named");
    return OAUTH_OK;
}

/* A client removes a redirect URI that it has lost control of, and so the codes sent there. */
static struct oauth_error check_redirect_uri(const struct client_request *request, const char *uri)
{
    struct client client = request->client;
    struct oauth_error error = OAUTH_OK;
    if (client.kind == CLIENT_CIMD)
        error = client_resume(request->authz, request->http, client.id, uri, &client);
    if (error.code)
        return error.status == 503 ? error : invalid_grant(error.description);
    if (!redirect_uri_is_registered(request->arena, client.redirect_uris, uri))
        return invalid_grant("the code's redirect URI is no longer registered for this client");
    return OAUTH_OK;
}

struct oauth_error token_redeem_code(const struct client_request *request,
                                     const struct digest *hash, const struct grant *grant,
                                     const char *what)
{
    const struct sealer *sealer = request->authz->sealer;
    struct minted minted;
    struct oauth_error error = access_token_mint(request, grant, NULL, &minted);
    if (error.code)
        return error;
    minted.record.presented = *hash;
    if (request->client.refreshes) {
        minted.refresh_token = refresh_token_first(sealer, request->arena);
        minted.record.refresh = refresh_token_hashes(sealer, request->arena, minted.refresh_token);
    }
    return token_issue(request, FROM_CODE, &minted, what);
}

struct oauth_error grant_authorization_code(const struct client_request *request)
{
    struct authz *authz = request->authz;
    const char *presented = form_value(&request->form, "code");
    if (!presented)
        return invalid_request("code is missing");
    struct digest hash = digest_of(slice_of(presented));
    struct stored_code code;
    enum store_result found = store_find_code(authz->store, request->arena, &hash, &code);
    if (store_is_unavailable(found))
        return oauth_store_unavailable();
    if (found != STORE_OK)
        return invalid_grant("the code is unknown, has expired or was revoked");

    struct oauth_error error = check_code(request, &code);
    if (!error.code && !code.redeemed)
        error = check_redirect_uri(request, code.redirect_uri);
    return error.code ? error : token_redeem_code(request, &hash, &code.grant, "the code");
}
