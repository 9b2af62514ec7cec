/* OpenSSL writes an ECDSA signature in DER; JWS wants its two numbers side by side. */
#include "core/crypto/signature.h"

#include "core/base/encoding.h"
#include "core/base/memory.h"
#include "core/crypto/digest.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/rsa.h>

/* Of ES256, with which postern signs. */
#define NUMBER_BYTES 32
#define PAIR_BYTES 64
#define DER_BYTES_MAX 72

static bool append_as_pair(const unsigned char *der, size_t length, struct buffer *out)
{
    unsigned char pair[PAIR_BYTES];
    ECDSA_SIG *numbers = d2i_ECDSA_SIG(NULL, &der, (long)length);
    bool done = numbers && BN_bn2binpad(ECDSA_SIG_get0_r(numbers), pair, NUMBER_BYTES) > 0 &&
                BN_bn2binpad(ECDSA_SIG_get0_s(numbers), pair + NUMBER_BYTES, NUMBER_BYTES) > 0;
    ECDSA_SIG_free(numbers);
    if (done)
        base64url_encode(out, (struct slice){(const char *)pair, sizeof pair});
    return done;
}

EVP_PKEY_CTX *signature_prepare(EVP_PKEY *key)
{
    EVP_PKEY_CTX *signer = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    if (signer && EVP_PKEY_sign_init(signer) == 1)
        return signer;
    EVP_PKEY_CTX_free(signer);
    return NULL;
}

/* A context serves one thread at a time, and a copy spares the look-up of the algorithm. */
bool signature_append(const EVP_PKEY_CTX *signer, struct buffer *token)
{
    struct digest hash = digest_of(buffer_slice(token));
    unsigned char der[DER_BYTES_MAX];
    size_t length = sizeof der;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_dup(signer);
    bool done = context && EVP_PKEY_sign(context, der, &length, hash.bytes, sizeof hash.bytes) == 1;
    EVP_PKEY_CTX_free(context);
    buffer_append_byte(token, '.');
    return done && append_as_pair(der, length, token);
}

/* RFC 7518 §3.5: the salt is as long as the digest. */
static bool use_pss(EVP_PKEY_CTX *verifier)
{
    return EVP_PKEY_CTX_set_rsa_padding(verifier, RSA_PKCS1_PSS_PADDING) > 0 &&
           EVP_PKEY_CTX_set_rsa_pss_saltlen(verifier, RSA_PSS_SALTLEN_DIGEST) > 0;
}

static bool openssl_verifies(const struct jws_algorithm *algorithm, EVP_PKEY *key,
                             struct slice input, const unsigned char *signature, size_t length)
{
    EVP_MD_CTX *context = memory_check(EVP_MD_CTX_new());
    EVP_PKEY_CTX *verifier = NULL;
    bool valid = EVP_DigestVerifyInit_ex(context, &verifier, algorithm->digest, NULL, NULL, key,
                                         NULL) == 1 &&
                 (algorithm->scheme != JWS_PSS || use_pss(verifier)) &&
                 EVP_DigestVerify(context, signature, length, (const unsigned char *)input.data,
                                  input.length) == 1;
    EVP_MD_CTX_free(context);
    ERR_clear_error();
    return valid;
}

bool signature_verify(const struct jws_algorithm *algorithm, EVP_PKEY *key, struct slice input,
                      struct slice signature)
{
    const unsigned char *bytes = (const unsigned char *)signature.data;
    int half = algorithm->number_bytes;
    if (algorithm->scheme != JWS_ECDSA)
        return openssl_verifies(algorithm, key, input, bytes, signature.length);
    if (signature.length != 2 * (size_t)half)
        return false;

    ECDSA_SIG *numbers = memory_check(ECDSA_SIG_new());
    ECDSA_SIG_set0(numbers, memory_check(BN_bin2bn(bytes, half, NULL)),
                   memory_check(BN_bin2bn(bytes + half, half, NULL)));
    unsigned char *der = NULL;
    int length = i2d_ECDSA_SIG(numbers, &der);
    bool valid = length > 0 && openssl_verifies(algorithm, key, input, der, (size_t)length);
    OPENSSL_free(der);
    ECDSA_SIG_free(numbers);
    return valid;
}

bool signature_verify_der(const struct jws_algorithm *algorithm, EVP_PKEY *key, struct slice input,
                          struct slice signature)
{
    return openssl_verifies(algorithm, key, input, (const unsigned char *)signature.data,
                            signature.length);
}
