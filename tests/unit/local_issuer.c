#include "tests/unit/local_issuer.h"

#include "core/base/encoding.h"
#include "core/crypto/signature.h"
#include "core/policy/issuer.h"
#include "store/oauth/clients.h"
#include "store/oauth/issuer_keys.h"

#include <stdlib.h>

struct proof_key local_issuer_new(struct local_server *local, struct arena *arena,
                                  const char *service)
{
    struct store *store = local_server_store(local);
    struct proof_key key = proof_key_new(arena);
    char *jwk = memory_check(json_dumps(key.jwk, JSON_COMPACT));
    arena_defer(arena, free, jwk);
    struct issuer_keys keys = {
        .url = issuer_metadata_url(arena, ISSUER_URL),
        .issuer = ISSUER_URL,
        .keys = arena_format(arena, "{\"keys\": [%s]}", jwk),
        .fresh_until = INT64_MAX / 2,
    };
    struct digest secret = digest_of(SLICE(ISSUER_APP_SECRET));
    struct stored_client app = {
        .id = ISSUER_APP,
        .kind = CLIENT_PREREGISTERED,
        .metadata = "{}",
        .secret_hash = &secret,
    };
    struct stored_client workload = {
        .id = ISSUER_WORKLOAD,
        .kind = CLIENT_PREREGISTERED,
        .metadata = "{}",
        .service = service,
        .scope = arena_format(arena, "%s:read", service),
        .workload = {ISSUER_URL, ISSUER_WORKLOAD, false},
    };
    if (store_save_issuer_keys(store, &keys) != STORE_OK ||
        store_add_client(store, &app, 0) != STORE_OK ||
        store_add_client(store, &workload, 0) != STORE_OK)
        abort();
    return key;
}

const char *local_issuer_sign(const struct proof_key *key, struct arena *arena, bool is_id_jag,
                              struct slice claims)
{
    const char *type = is_id_jag ? "oauth-id-jag+jwt" : "JWT";
    struct buffer token = {0};
    base64url_encode(&token,
                     slice_of(arena_format(arena, "{\"alg\":\"ES256\",\"typ\":\"%s\"}", type)));
    buffer_append_byte(&token, '.');
    base64url_encode(&token, claims);
    if (!signature_append(key->signer, &token))
        abort();
    const char *text = arena_text(arena, buffer_slice(&token));
    buffer_free(&token);
    return text;
}
