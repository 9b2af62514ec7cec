#include "core/crypto/cipher.h"

#include "core/base/memory.h"
#include "core/crypto/random.h"

#include <limits.h>
#include <openssl/evp.h>
#include <stdlib.h>

#define NONCE_BYTES 12
#define TAG_BYTES 16
#define HEAD_BYTES (NONCE_BYTES + TAG_BYTES)

/* The caller handles the tag, and frees the context. */
static EVP_CIPHER_CTX *transform(const struct digest *key, const unsigned char *nonce,
                                 bool encrypting, struct slice in, unsigned char *out)
{
    EVP_CIPHER_CTX *context = memory_check(EVP_CIPHER_CTX_new());
    int length = 0;
    if (in.length > INT_MAX ||
        !EVP_CipherInit_ex(context, EVP_aes_256_gcm(), NULL, key->bytes, nonce, encrypting) ||
        !EVP_CipherUpdate(context, out, &length, (const unsigned char *)in.data, (int)in.length))
        abort();
    return context;
}

struct slice cipher_encrypt(struct arena *arena, const struct digest *key, struct slice plaintext)
{
    unsigned char *out = arena_new(arena, HEAD_BYTES + plaintext.length);
    random_fill(out, NONCE_BYTES);
    EVP_CIPHER_CTX *context = transform(key, out, true, plaintext, out + HEAD_BYTES);
    int length = 0;
    if (!EVP_CipherFinal_ex(context, out + HEAD_BYTES + plaintext.length, &length) ||
        !EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, out + NONCE_BYTES))
        abort();
    EVP_CIPHER_CTX_free(context);
    return (struct slice){(const char *)out, HEAD_BYTES + plaintext.length};
}

struct slice cipher_decrypt(struct arena *arena, const struct digest *key, struct slice encrypted)
{
    if (encrypted.length < HEAD_BYTES)
        return SLICE_ABSENT;
    unsigned char *head = (unsigned char *)encrypted.data;
    struct slice ciphertext = slice_after(encrypted, HEAD_BYTES);
    unsigned char *out = arena_new(arena, ciphertext.length + 1);
    EVP_CIPHER_CTX *context = transform(key, head, false, ciphertext, out);
    int length = 0;
    bool is_authentic =
        EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, head + NONCE_BYTES) &&
        EVP_CipherFinal_ex(context, out + ciphertext.length, &length);
    EVP_CIPHER_CTX_free(context);
    return is_authentic ? (struct slice){(const char *)out, ciphertext.length} : SLICE_ABSENT;
}
