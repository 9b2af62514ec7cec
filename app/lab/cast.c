#include "app/lab/cast.h"

#include "authz/client/client_metadata.h"
#include "authz/client/redirect_uri.h"
#include "core/crypto/jwk.h"
#include "core/crypto/password.h"
#include "core/policy/scope.h"

#include <openssl/ec.h>
#include <openssl/pem.h>
#include <time.h>

#define DOCUMENT_URL "https://client.example/postern-lab.json"

bool cast_prepare(struct cast *cast, struct arena *arena, struct policy *policy,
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

    json_t **credentials = cast->credentials;
    for (size_t i = 0; i < CREDENTIALS_COUNT; i++)
        credentials[i] = arena_json(arena, json_object());
    json_object_set_new(credentials[CREDENTIALS_DOCUMENT], "client_metadata_url",
                        json_string(DOCUMENT_URL));
    json_object_set(credentials[CREDENTIALS_DOCUMENT], "redirect_uris", uris);
    json_object_set(credentials[CREDENTIALS_PREREGISTERED], "redirect_uris", uris);
    return true;
}

/* Tells `credentials` a new private key, and returns the public one. NULL on failure. */
static json_t *add_key(struct arena *arena, json_t *credentials)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    BIO *pem = memory_check(BIO_new(BIO_s_mem()));
    json_t *jwk = NULL;
    if (key && PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL)) {
        char *text = NULL;
        long length = BIO_get_mem_data(pem, &text);
        json_object_set_new(credentials, "private_key_pem", json_stringn(text, (size_t)length));
        json_object_set_new(credentials, "signing_algorithm", json_string("ES256"));
        jwk = jwk_export(arena, key);
    }
    BIO_free(pem);
    EVP_PKEY_free(key);
    return jwk;
}

static const struct role {
    enum credentials credentials;
    const char *id;
    bool is_machine;
    bool signs;
} roles[] = {
    {CREDENTIALS_PREREGISTERED, "lab-client", false, false},
    {CREDENTIALS_MACHINE, "lab-machine", true, false},
    {CREDENTIALS_SIGNER, "lab-signer", true, true},
};

static bool add_client(struct arena *arena, struct store *store, const struct policy *policy,
                       const struct role *role, json_t *credentials, struct error *error)
{
    struct stored_client client = {
        .id = role->id, .kind = CLIENT_PREREGISTERED, .created_at = time(NULL)};
    json_t *given =
        arena_json(arena, json_pack("{ss sO*}", "client_name", role->id, "redirect_uris",
                                    json_object_get(credentials, "redirect_uris")));
    json_object_set_new(credentials, "client_id", json_string(role->id));
    json_object_set_new(credentials, "issuer", json_string(policy->issuer));
    if (role->is_machine) {
        client.service = policy->services[0].name;
        client.scope = scope_names(arena, &policy->services[0], SCOPE_READ | SCOPE_WRITE);
        json_object_set_new(credentials, "grant_type", json_string("client_credentials"));
    }
    if (role->signs) {
        json_object_set_new(given, "token_endpoint_auth_method", json_string("private_key_jwt"));
        json_object_set_new(given, "jwks",
                            json_pack("{s[O]}", "keys", add_key(arena, credentials)));
    } else {
        const char *secret = client_secret_new(arena, "postern_secret_", &client.secret_hash);
        json_object_set_new(credentials, "client_secret", json_string(secret));
    }

    json_t *metadata;
    struct oauth_error refusal = client_metadata_accept(arena, given, client.kind, &metadata);
    if (refusal.code)
        return error_set(error, "cannot make the client %s: %s", role->id, refusal.description);
    client_metadata_store(arena, metadata, &client);
    return store_add_client(store, &client, policy->limits.unused_registrations) == STORE_OK ||
           error_set(error, "cannot write to the database");
}

bool cast_store(struct cast *cast, struct arena *arena, struct store *store,
                const struct policy *policy, struct error *error)
{
    if (cast->password && !(cast->user.password_hash = password_hash(arena, cast->password)))
        return error_set(error, "there is not enough memory to hash a password");
    if (store_add_user(store, arena, &cast->user) != STORE_OK)
        return error_set(error, "cannot write to the database");
    for (const struct role *role = roles; role < roles + COUNT_OF(roles); role++)
        if (!add_client(arena, store, policy, role, cast->credentials[role->credentials], error))
            return false;
    return true;
}
