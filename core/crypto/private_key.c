#include "core/crypto/private_key.h"

#include "core/base/memory.h"

#include <openssl/err.h>
#include <openssl/pem.h>

struct slice private_key_generate(struct arena *arena, struct error *error)
{
    struct slice pem = SLICE_ABSENT;
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    BIO *memory = memory_check(BIO_new(BIO_s_secmem()));
    if (key && PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL) == 1) {
        char *text = NULL;
        long length = BIO_get_mem_data(memory, &text);
        pem = arena_slice(arena, (struct slice){text, (size_t)length});
    } else {
        error_set(error, "OpenSSL cannot generate a P-256 key");
    }
    BIO_free(memory);
    EVP_PKEY_free(key);
    return pem;
}

static void release_key(void *key)
{
    EVP_PKEY_free(key);
}

EVP_PKEY *private_key_parse(struct arena *arena, struct slice pem)
{
    if (!pem.data)
        return NULL;
    char no_passphrase[] = ""; /* without one, OpenSSL would ask at the terminal */
    BIO *source = memory_check(BIO_new_mem_buf(pem.data, (int)pem.length));
    EVP_PKEY *key = PEM_read_bio_PrivateKey(source, NULL, NULL, no_passphrase);
    BIO_free(source);
    ERR_clear_error();
    arena_defer(arena, release_key, key);
    return key;
}
