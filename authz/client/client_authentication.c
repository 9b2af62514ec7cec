#include "authz/client/client_authentication.h"

#include "authz/client/private_key_jwt.h"
#include "authz/client/workload.h"
#include "authz/refresh_token.h"
#include "core/base/encoding.h"

#include <string.h>

struct credentials {
    const char *client_id;
    const char *secret;
    struct foreign_jwt assertion; /* its text is NULL if none was sent */
};

static struct credentials credentials_in_form(const struct client_request *request)
{
    return (struct credentials){.client_id = form_value(&request->form, "client_id"),
                                .secret = form_value(&request->form, "client_secret")};
}

/* Sets `text` to NULL for an empty part, as a form would. */
static bool decode_basic_part(struct arena *arena, struct slice part, const char **text)
{
    struct buffer decoded = {0};
    bool valid = percent_decode(&decoded, part, true) && text_is_valid(buffer_slice(&decoded));
    *text = decoded.length ? arena_text(arena, buffer_slice(&decoded)) : NULL;
    buffer_wipe(&decoded);
    return valid;
}

/*
 * RFC 6749 §2.3.1. Our secrets hold no colon, so splitting at the last colon works even if the
 * client_id is an unescaped URL.
 */
static bool decode_basic(struct arena *arena, const char *encoded, struct credentials *basic)
{
    struct buffer pair = {0};
    bool valid = base64_decode(&pair, slice_of(encoded));
    const char *colon = valid ? strrchr(buffer_text(&pair), ':') : NULL;
    size_t split = colon ? (size_t)(colon - pair.data) : 0;
    valid = colon &&
            decode_basic_part(arena, slice_first(buffer_slice(&pair), split), &basic->client_id) &&
            decode_basic_part(arena, slice_after(buffer_slice(&pair), split + 1), &basic->secret);
    buffer_wipe(&pair);
    return valid;
}

/* A client may be named in several places, as long as they agree. */
static struct oauth_error add_client_id(struct credentials *credentials, const char *client_id)
{
    if (!credentials->client_id)
        credentials->client_id = client_id;
    else if (client_id && !text_equal(client_id, credentials->client_id))
        return invalid_client("the request names two different clients");
    return OAUTH_OK;
}

static struct oauth_error add_basic(const struct client_request *request,
                                    struct credentials *credentials)
{
    const char *encoded = http_credentials(request->http, "Basic");
    struct credentials basic = {0};
    if (!encoded)
        return OAUTH_OK;
    if (!decode_basic(request->arena, encoded, &basic))
        return invalid_client("the Basic credentials are malformed");
    if (basic.secret && credentials->secret)
        return invalid_request("send the secret in the header or in the body, not in both");
    if (basic.secret)
        credentials->secret = basic.secret;
    return add_client_id(credentials, basic.client_id);
}

/* RFC 7521 §4.2. */
static struct oauth_error add_assertion(const struct client_request *request,
                                        struct credentials *credentials)
{
    const char *type = form_value(&request->form, "client_assertion_type");
    const char *text = form_value(&request->form, "client_assertion");
    if (!type && !text)
        return OAUTH_OK;
    if (credentials->secret)
        return invalid_request("send a secret or an assertion, not both");
    if (!text_equal(type, PRIVATE_KEY_JWT_TYPE))
        return invalid_client("client_assertion_type must be " PRIVATE_KEY_JWT_TYPE);
    if (!text || !foreign_jwt_parse(request->arena, text, &credentials->assertion))
        return invalid_client("client_assertion is not a signed JWT");
    return add_client_id(credentials, foreign_jwt_text(&credentials->assertion, "sub"));
}

/* RFC 6749 §6 and OAuth 2.1 §4.3.1 ask a public client for its refresh token and nothing else. */
static struct oauth_error add_owner_of_refresh_token(const struct client_request *request,
                                                     struct credentials *credentials)
{
    const char *token = form_value(&request->form, "refresh_token");
    if (!token || !text_equal(form_value(&request->form, "grant_type"), "refresh_token"))
        return OAUTH_OK;
    struct token_hashes hashes =
        refresh_token_hashes(request->authz->sealer, request->arena, token);
    struct grant grant;
    enum store_result found =
        store_find_refresh_grant(request->authz->store, request->arena, &hashes, &grant);
    if (store_is_unavailable(found))
        return oauth_store_unavailable();
    if (found != STORE_OK)
        return invalid_grant("the refresh token is unknown, has expired or was revoked");
    return add_client_id(credentials, grant.principal.client_id);
}

/*
 * The secret may come in the header or in the body, whichever method the client registered: clients
 * mix up the two, and both are equally safe.
 */
static struct oauth_error check_secret(const struct client *client, const char *secret)
{
    if (!client->secret_hash)
        return invalid_client("a secret was sent, but this client has none");
    struct digest hash = digest_of(slice_of(secret));
    return digest_equal(&hash, client->secret_hash) ? OAUTH_OK
                                                    : invalid_client("the client secret is wrong");
}

static struct oauth_error find_client(struct client_request *request, const char *client_id)
{
    if (request->endpoint->begins_login)
        return client_resolve(request->authz, request->http, request->response, client_id,
                              &request->client);
    return client_find(request->authz, request->http, client_id, &request->client);
}

struct oauth_error client_authenticate(struct client_request *request)
{
    struct credentials credentials = credentials_in_form(request);
    struct oauth_error error = add_basic(request, &credentials);
    if (!error.code)
        error = add_assertion(request, &credentials);
    if (!error.code && !credentials.client_id)
        error = add_owner_of_refresh_token(request, &credentials);
    if (!error.code && !credentials.client_id)
        error = workload_find_client(request, &credentials.client_id);
    if (!error.code)
        error = find_client(request, credentials.client_id);
    if (error.code)
        return error;

    if (request->client.workload.issuer)
        return credentials.secret || credentials.assertion.text
                   ? invalid_client("this client is a workload, which sends only its assertion")
                   : workload_authenticate(request);
    /* Credentials that were sent are checked, even if the client could have done without. */
    if (credentials.assertion.text)
        return private_key_jwt_check(request, &credentials.assertion);
    if (credentials.secret)
        return check_secret(&request->client, credentials.secret);
    if (!request->client.is_public)
        return invalid_client(request->client.secret_hash
                                  ? "this client must send its secret"
                                  : "this client must authenticate with private_key_jwt");
    return OAUTH_OK;
}

bool client_has_machine_secret(struct client_request *request)
{
    struct credentials credentials = credentials_in_form(request);
    return !add_basic(request, &credentials).code && credentials.secret &&
           !client_find(request->authz, request->http, credentials.client_id, &request->client)
                .code &&
           client_is_machine(&request->client) &&
           !check_secret(&request->client, credentials.secret).code;
}
