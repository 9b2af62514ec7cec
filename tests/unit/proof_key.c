#include "tests/unit/proof_key.h"

#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/crypto/jwk.h"
#include "core/crypto/random.h"
#include "core/crypto/signature.h"
#include "tests/unit/local_server.h"

#include <stdlib.h>

static void release_signer(void *signer)
{
    EVP_PKEY_CTX_free(signer);
}

struct proof_key proof_key_new(struct arena *arena)
{
    EVP_PKEY *pair = memory_check(EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256"));
    struct proof_key key = {.signer = memory_check(signature_prepare(pair)),
                            .jwk = jwk_export(arena, pair)};
    key.jkt = json_member_text(key.jwk, "kid");
    EVP_PKEY_free(pair);
    arena_defer(arena, release_signer, key.signer);
    return key;
}

static void append_part(struct buffer *out, json_t *object)
{
    char *text = memory_check(json_dumps(object, JSON_COMPACT));
    base64url_encode(out, slice_of(text));
    free(text);
    json_decref(object);
}

const char *proof_key_header(const struct proof_key *key, struct arena *arena, const char *path,
                             const char *token, int64_t now)
{
    struct digest hash = digest_of(slice_of(token ? token : ""));
    const char *ath = token ? base64url_text(arena, digest_slice(&hash)) : NULL;
    struct buffer proof = {0};
    append_part(&proof,
                json_pack("{ss ss sO}", "typ", "dpop+jwt", "alg", "ES256", "jwk", key->jwk));
    buffer_append_byte(&proof, '.');
    append_part(&proof, json_pack("{ss ss ss+ sI ss*}", "jti", random_id(arena, ""), "htm", "POST",
                                  "htu", LOCAL_ISSUER, path, "iat", (json_int_t)now, "ath", ath));
    if (!signature_append(key->signer, &proof))
        abort();
    const char *header = arena_format(arena, "DPoP: %s\r\n", buffer_text(&proof));
    buffer_free(&proof);
    return header;
}
