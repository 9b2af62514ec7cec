#include "app/lab/fixtures.h"

#include "app/lab/provider.h"
#include "authz/client/assertion.h"
#include "authz/client/client_metadata.h"
#include "authz/client/redirect_uri.h"
#include "core/crypto/jwk.h"
#include "core/crypto/password.h"
#include "core/crypto/private_key.h"
#include "core/policy/scope.h"

#include <time.h>

#define DOCUMENT_URL "https://client.example/postern-lab.json"

bool fixtures_prepare(struct fixtures *fixtures, struct arena *arena, struct policy *policy,
                      struct strings redirect_uris, struct error *error)
{
    json_t *uris = arena_json(
        arena, json_pack("[ss]", "http://127.0.0.1/callback", "http://localhost/callback"));
    for (size_t i = 0; i < redirect_uris.count; i++) {
        const char *uri = redirect_uris.items[i];
        struct redirect_target target = redirect_uri_inspect(arena, uri);
        if (target.kind == REDIRECT_UNUSABLE)
            return error_set(error, "%s cannot be a redirect URI: %s", uri, target.problem);
        json_array_append_new(uris, json_string(uri));
    }
    json_t *pinned = policy->cimd.pinned ? json_deep_copy(policy->cimd.pinned) : json_object();
    json_object_set_new(pinned, DOCUMENT_URL,
                        json_pack("{ss ss so}", "client_id", DOCUMENT_URL, "client_name",
                                  "Lab client", "redirect_uris", json_deep_copy(uris)));
    policy->cimd.pinned = arena_json(&policy->arena, pinned);

    json_t **credentials = fixtures->credentials;
    for (size_t i = 0; i < CREDENTIALS_COUNT; i++)
        credentials[i] = arena_json(arena, json_object());
    json_object_set_new(credentials[CREDENTIALS_DOCUMENT], "client_metadata_url",
                        json_string(DOCUMENT_URL));
    json_object_set(credentials[CREDENTIALS_DOCUMENT], "redirect_uris", uris);
    json_object_set(credentials[CREDENTIALS_PREREGISTERED], "redirect_uris", uris);
    return true;
}

/* Adds a new private key to `credentials`, and returns its public key. NULL on failure. */
static json_t *add_key(struct arena *arena, json_t *credentials)
{
    struct error ignored;
    struct slice pem = private_key_generate(arena, &ignored);
    const EVP_PKEY *key = private_key_parse(arena, pem);
    json_object_set_new(credentials, "private_key_pem", json_string(pem.data));
    json_object_set_new(credentials, "signing_algorithm", json_string("ES256"));
    return key ? jwk_export(arena, key) : NULL;
}

static const struct fixture_client {
    enum credentials credentials;
    bool is_machine;
    const char *id;
    const char *grant_type; /* NULL for the authorization code */
    const char *method;     /* of authentication; NULL for a secret */
} fixture_clients[] = {
    {CREDENTIALS_PREREGISTERED, false, FIXTURE_CLIENT, NULL, NULL},
    {CREDENTIALS_MACHINE, true, "lab-machine", "client_credentials", NULL},
    {CREDENTIALS_SIGNER, true, "lab-signer", "client_credentials", "private_key_jwt"},
    {CREDENTIALS_DEVICE, false, "lab-device", DEVICE_CODE_GRANT, "none"},
    {CREDENTIALS_WORKLOAD, true, "lab-workload", JWT_BEARER_GRANT, "private_key_jwt"},
    {CREDENTIALS_ENTERPRISE, false, FIXTURE_ENTERPRISE_CLIENT, JWT_BEARER_GRANT, NULL},
};

static bool add_client(struct arena *arena, struct store *store, const struct policy *policy,
                       const struct fixture_client *fixture, json_t *credentials,
                       struct error *error)
{
    struct stored_client client = {
        .id = fixture->id, .kind = CLIENT_PREREGISTERED, .created_at = time(NULL)};
    json_t *given =
        arena_json(arena, json_pack("{ss sO*}", "client_name", fixture->id, "redirect_uris",
                                    json_object_get(credentials, "redirect_uris")));
    json_object_set_new(credentials, "client_id", json_string(fixture->id));
    json_object_set_new(credentials, "issuer", json_string(policy->issuer));
    if (fixture->is_machine) {
        client.service = policy->services[0].name;
        client.scope = scope_names(arena, &policy->services[0], SCOPE_READ | SCOPE_WRITE);
    }
    json_object_update_new(credentials, json_pack("{ss*}", "grant_type", fixture->grant_type));
    json_object_update_new(given,
                           json_pack("{ss*}", "token_endpoint_auth_method", fixture->method));
    if (fixture->credentials == CREDENTIALS_WORKLOAD) {
        client.workload = (struct workload){PROVIDER_ISSUER, PROVIDER_WORKLOAD, .may_reuse = true};
        json_object_set_new(given, "jwks", json_deep_copy(policy->sso.id_jag_keys));
    } else if (fixture->credentials == CREDENTIALS_SIGNER) {
        json_object_set_new(given, "jwks",
                            json_pack("{s[O]}", "keys", add_key(arena, credentials)));
    } else if (!fixture->method) {
        const char *secret = client_secret_new(arena, "postern_secret_", &client.secret_hash);
        json_object_set_new(credentials, "client_secret", json_string(secret));
    }

    json_t *metadata;
    struct oauth_error refusal = client_metadata_accept(arena, given, client.kind, &metadata);
    if (refusal.code)
        return error_set(error, "cannot make the client %s: %s", fixture->id, refusal.description);
    client_metadata_store(arena, metadata, &client);
    return store_add_client(store, &client, policy->limits.unused_registrations) == STORE_OK ||
           error_set(error, "cannot write to the database");
}

bool fixtures_store(struct fixtures *fixtures, struct arena *arena, struct store *store,
                    const struct policy *policy, struct error *error)
{
    if (fixtures->password &&
        !(fixtures->user.password_hash = password_hash(arena, fixtures->password)))
        return error_set(error, "there is not enough memory to hash a password");
    if (store_add_user(store, arena, &fixtures->user) != STORE_OK)
        return error_set(error, "cannot write to the database");
    for (const struct fixture_client *fixture = fixture_clients;
         fixture < fixture_clients + COUNT_OF(fixture_clients); fixture++)
        if (!add_client(arena, store, policy, fixture, fixtures->credentials[fixture->credentials],
                        error))
            return false;
    return true;
}
