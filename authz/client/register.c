/* Dynamic client registration (RFC 7591) and its management (RFC 7592). */
#include "authz/client/client_metadata.h"
#include "authz/client/registration_policy.h"
#include "authz/endpoints.h"
#include "core/base/json.h"
#include "core/crypto/random.h"

#include <string.h>

struct registration {
    struct authz *authz;
    const struct http_request *request;
    struct http_response *response;
    struct stored_client client;
    json_t *metadata;
    const char *secret; /* if one was made just now */
    const char *access_token;
};

static struct oauth_error read_body(const struct http_request *request, const json_t **body)
{
    if (!http_has_content_type(request, "application/json"))
        return invalid_client_metadata("the body must be application/json, in UTF-8");
    json_error_t error;
    const char *text = request->body.data ? request->body.data : "";
    *body = arena_json(request->arena,
                       json_loadb(text, request->body.length,
                                  JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &error));
    if (!*body)
        return invalid_client_metadata(
            arena_format(request->arena, "the body is not valid JSON: %s", error.text));
    return json_is_object(*body) ? OAUTH_OK : invalid_client_metadata("the body is no JSON object");
}

/* A secret proves only that its holder registered: PKCE and consent are needed all the same. */
static struct oauth_error apply_metadata(struct registration *registration, const json_t *given)
{
    struct arena *arena = registration->request->arena;
    struct stored_client *client = &registration->client;
    struct oauth_error error =
        client_metadata_accept(arena, given, CLIENT_DYNAMIC, &registration->metadata);
    if (!error.code)
        error =
            registration_policy_apply(arena, registration->request->policy, registration->metadata);
    if (error.code)
        return error;
    client_metadata_store(arena, registration->metadata, client);
    if (!client_metadata_needs_secret(registration->metadata))
        client->secret_hash = NULL;
    else if (!client->secret_hash)
        registration->secret = client_secret_new(arena, "postern_secret_", &client->secret_hash);
    return OAUTH_OK;
}

/* RFC 7591 §3.2.1 and RFC 7592 §3. Only its hash is kept, so a secret is shown once. */
static void send_information(const struct registration *registration, unsigned status)
{
    const struct stored_client *client = &registration->client;
    json_t *body =
        arena_json(registration->request->arena,
                   json_pack("{ss sI ss* ss ss++}", "client_id", client->id, "client_id_issued_at",
                             (json_int_t)client->created_at, "client_secret", registration->secret,
                             "registration_access_token", registration->access_token,
                             "registration_client_uri", registration->request->policy->issuer,
                             "/register/", client->id));
    if (client->secret_hash)
        json_object_set_new(body, "client_secret_expires_at", json_integer(0));
    json_object_update(body, registration->metadata);
    http_add_header(registration->response, "Pragma", "no-cache");
    http_send_json(registration->response, status, body);
}

static struct oauth_error create(struct registration *registration)
{
    const struct http_request *request = registration->request;
    struct stored_client *client = &registration->client;
    *client = (struct stored_client){.id = random_id(request->arena, ""),
                                     .kind = CLIENT_DYNAMIC,
                                     .network = address_network(request->arena, &request->peer),
                                     .created_at = clock_seconds(registration->authz->clock)};
    const json_t *body = NULL;
    struct oauth_error error = read_body(request, &body);
    if (!error.code)
        error = apply_metadata(registration, body);
    if (error.code)
        return error;
    registration->access_token =
        client_secret_new(request->arena, "postern_registration_", &client->registration_hash);
    if (store_add_client(registration->authz->store, client,
                         request->policy->limits.unused_registrations) != STORE_OK)
        return oauth_store_unavailable();
    send_information(registration, 201);
    return OAUTH_OK;
}

void register_endpoint(void *context, const struct http_request *request,
                       struct http_response *response)
{
    struct registration registration = {.authz = context, .request = request, .response = response};
    struct oauth_error error = create(&registration);
    if (error.code)
        oauth_send_error(response, error);
}

static bool hashes_to(const char *secret, const struct digest *expected)
{
    if (!secret || !expected)
        return false;
    struct digest hash = digest_of(slice_of(secret));
    return digest_equal(&hash, expected);
}

/* RFC 7592 §2.1: a client that does not exist looks the same as a wrong token. */
static struct oauth_error refuse_token(const struct registration *registration)
{
    http_add_header(registration->response, "WWW-Authenticate",
                    registration->access_token ? "Bearer error=\"invalid_token\"" : "Bearer");
    return (struct oauth_error){"invalid_token",
                                "this needs the client's registration access token", 401};
}

static struct oauth_error store_error(const struct registration *registration,
                                      enum store_result result)
{
    if (store_is_unavailable(result))
        return oauth_store_unavailable();
    return result == STORE_OK ? OAUTH_OK : refuse_token(registration);
}

static struct oauth_error authenticate(struct registration *registration)
{
    const struct http_request *request = registration->request;
    struct stored_client *client = &registration->client;
    registration->access_token = http_credentials(request, "Bearer");
    enum store_result found = store_find_client(registration->authz->store, request->arena,
                                                request->path + strlen("/register/"), client);
    if (found == STORE_OK &&
        (client->disabled || !hashes_to(registration->access_token, client->registration_hash)))
        return refuse_token(registration);
    return store_error(registration, found);
}

/* RFC 7592 §2.1. */
static struct oauth_error show(struct registration *registration)
{
    registration->metadata = arena_json(registration->request->arena,
                                        json_loads(registration->client.metadata, 0, NULL));
    send_information(registration, 200);
    return OAUTH_OK;
}

/* RFC 7592 §2.2: the body replaces the metadata whole, and cannot choose an id or a secret. */
static struct oauth_error replace(struct registration *registration)
{
    const struct stored_client *client = &registration->client;
    const json_t *body = NULL;
    struct oauth_error error = read_body(registration->request, &body);
    if (error.code)
        return error;
    const char *secret = json_member_text(body, "client_secret");
    if (!text_equal(json_member_text(body, "client_id"), client->id))
        return invalid_client_metadata("client_id must be that of this registration");
    if (secret && secret[0] && !hashes_to(secret, client->secret_hash))
        return invalid_client_metadata("client_secret must be the one that was issued");
    error = apply_metadata(registration, body);
    int64_t limit = registration->request->policy->limits.unused_registrations;
    if (!error.code)
        error = store_error(registration,
                            store_update_client(registration->authz->store, client, limit));
    if (!error.code)
        send_information(registration, 200);
    return error;
}

/* RFC 7592 §2.3. */
static struct oauth_error deregister(struct registration *registration)
{
    enum store_result result =
        store_remove_client(registration->authz->store, registration->client.id);
    if (result == STORE_OK)
        registration->response->status = 204;
    return store_error(registration, result);
}

static struct oauth_error manage(struct registration *registration)
{
    struct oauth_error error = authenticate(registration);
    if (error.code)
        return error;
    if (registration->request->method == HTTP_PUT)
        return replace(registration);
    if (registration->request->method == HTTP_DELETE)
        return deregister(registration);
    return show(registration);
}

void registration_endpoint(void *context, const struct http_request *request,
                           struct http_response *response)
{
    struct registration registration = {.authz = context, .request = request, .response = response};
    struct oauth_error error = manage(&registration);
    if (error.code)
        oauth_send_error(response, error);
}
