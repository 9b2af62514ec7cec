#include "app/acme/x509.h"

#include "core/base/encoding.h"
#include "core/base/memory.h"
#include "core/crypto/digest.h"
#include "core/crypto/private_key.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <time.h>

#define ACME_IDENTIFIER_OID "1.3.6.1.5.5.7.1.31"
#define CHAIN_BYTES_MAX 49152
#define DAY_SECONDS 86400
#define PEM_BEGIN "-----BEGIN"

static bool add_common_name(X509_NAME *subject, const char *text)
{
    return X509_NAME_add_entry_by_NID(subject, NID_commonName, MBSTRING_ASC,
                                      (const unsigned char *)text, -1, -1, 0) == 1;
}

static X509_EXTENSION *alternative_name(struct arena *arena, const char *name)
{
    return X509V3_EXT_nconf_nid(NULL, NULL, NID_subject_alt_name,
                                arena_format(arena, "DNS:%s", name));
}

static struct slice written_to(struct arena *arena, BIO *memory)
{
    char *text = NULL;
    long length = BIO_get_mem_data(memory, &text);
    return arena_slice(arena, (struct slice){text, (size_t)length});
}

const char *x509_request(struct arena *arena, EVP_PKEY *key, const char *name)
{
    X509_REQ *request = memory_check(X509_REQ_new());
    X509_EXTENSION *extension = alternative_name(arena, name);
    STACK_OF(X509_EXTENSION) *extensions = NULL;
    BIO *der = memory_check(BIO_new(BIO_s_mem()));
    /* Some authorities want a common name, but a long name does not fit in one. */
    bool done = extension && X509v3_add_ext(&extensions, extension, -1) &&
                (strlen(name) > ub_common_name ||
                 add_common_name(X509_REQ_get_subject_name(request), name)) &&
                X509_REQ_add_extensions(request, extensions) == 1 &&
                X509_REQ_set_pubkey(request, key) == 1 &&
                X509_REQ_sign(request, key, EVP_sha256()) > 0 &&
                i2d_X509_REQ_bio(der, request) == 1;
    const char *text = done ? base64url_text(arena, written_to(arena, der)) : NULL;
    BIO_free(der);
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
    X509_EXTENSION_free(extension);
    X509_REQ_free(request);
    return text;
}

/* The extension is critical, so that nothing but a validation accepts the certificate. */
static X509_EXTENSION *acme_identifier(struct arena *arena, const char *key_authorization)
{
    struct digest digest = digest_of(slice_of(key_authorization));
    char *hexadecimal = memory_check(OPENSSL_buf2hexstr(digest.bytes, sizeof digest.bytes));
    /* In DER, an OCTET STRING of 32 bytes begins with 04 20. */
    const char *value = arena_format(arena, "critical,DER:04:20:%s", hexadecimal);
    OPENSSL_free(hexadecimal);
    return X509V3_EXT_nconf(NULL, NULL, ACME_IDENTIFIER_OID, value);
}

/* Frees the extension. */
static bool add_extension(X509 *certificate, X509_EXTENSION *extension)
{
    bool added = extension && X509_add_ext(certificate, extension, -1) == 1;
    X509_EXTENSION_free(extension);
    return added;
}

struct slice x509_challenge(struct arena *arena, const char *name, const char *key_authorization)
{
    struct error ignored;
    struct slice key_pem = private_key_generate(arena, &ignored);
    EVP_PKEY *key = private_key_parse(arena, key_pem);
    X509 *certificate = memory_check(X509_new());
    X509_NAME *subject = X509_get_subject_name(certificate);
    BIO *memory = memory_check(BIO_new(BIO_s_mem()));
    bool done = key && X509_set_version(certificate, X509_VERSION_3) == 1 &&
                ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) == 1 &&
                add_common_name(subject, "ACME challenge") &&
                X509_set_issuer_name(certificate, subject) == 1 &&
                X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_SECONDS) &&
                X509_gmtime_adj(X509_getm_notAfter(certificate), DAY_SECONDS) &&
                X509_set_pubkey(certificate, key) == 1 &&
                add_extension(certificate, alternative_name(arena, name)) &&
                add_extension(certificate, acme_identifier(arena, key_authorization)) &&
                X509_sign(certificate, key, EVP_sha256()) > 0 &&
                PEM_write_bio_X509(memory, certificate) == 1;
    const char *pem =
        done ? arena_format(arena, "%s%s", key_pem.data, written_to(arena, memory).data) : NULL;
    BIO_free(memory);
    X509_free(certificate);
    return slice_of(pem);
}

/* 0 if any block is of another kind. */
static size_t count_certificates(struct slice pem)
{
    size_t count = 0;
    const char *block;
    while (pem.length && (block = memmem(pem.data, pem.length, PEM_BEGIN, strlen(PEM_BEGIN)))) {
        pem = slice_after(pem, (size_t)(block - pem.data) + strlen(PEM_BEGIN));
        if (!slice_starts_with(pem, " CERTIFICATE-----"))
            return 0;
        count++;
    }
    return count;
}

static bool read_time(const ASN1_TIME *time, int64_t *seconds)
{
    struct tm calendar = {0};
    bool valid = ASN1_TIME_to_tm(time, &calendar) == 1;
    *seconds = timegm(&calendar);
    return valid;
}

static bool check_leaf(X509 *leaf, const EVP_PKEY *key, const char *name, struct x509_chain *chain,
                       struct error *error)
{
    if (X509_check_private_key(leaf, key) != 1)
        return error_set(error, "it is for another key");
    if (X509_check_host(leaf, name, 0, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT, NULL) != 1)
        return error_set(error, "it is not for %s", name);
    return (read_time(X509_get0_notBefore(leaf), &chain->not_before) &&
            read_time(X509_get0_notAfter(leaf), &chain->not_after) && chain->not_before > 0 &&
            chain->not_before < chain->not_after) ||
           error_set(error, "its dates are malformed");
}

bool x509_read_chain(struct arena *arena, struct slice pem, const EVP_PKEY *key, const char *name,
                     struct x509_chain *chain, struct error *error)
{
    size_t count = count_certificates(pem);
    if (!count || pem.length > CHAIN_BYTES_MAX)
        return error_set(error, "it is not a PEM chain of certificates alone, within %d bytes",
                         CHAIN_BYTES_MAX);
    char no_passphrase[] = "";
    BIO *source = memory_check(BIO_new_mem_buf(pem.data, (int)pem.length));
    BIO *copy = memory_check(BIO_new(BIO_s_mem()));
    bool valid = true;
    for (size_t i = 0; valid && i < count; i++) {
        X509 *certificate = PEM_read_bio_X509(source, NULL, NULL, no_passphrase);
        if (!certificate || PEM_write_bio_X509(copy, certificate) != 1)
            valid = error_set(error, "certificate %zu of its chain is malformed", i + 1);
        else if (i == 0)
            valid = check_leaf(certificate, key, name, chain, error);
        X509_free(certificate);
    }
    chain->pem = written_to(arena, copy);
    BIO_free(copy);
    BIO_free(source);
    ERR_clear_error();
    return valid;
}
