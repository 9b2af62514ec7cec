#include "web/server/tls.h"

#include "core/base/file.h"
#include "core/base/memory.h"

#include <assert.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <sys/stat.h>

#define PEM_BYTES_MAX ((size_t)1024 * 1024)

struct tls_identity {
    gnutls_certificate_credentials_t credentials;
    size_t references;
};

struct watched_file {
    char *path;
    ino_t inode;
    struct timespec changed;
};

struct tls {
    struct watched_file certificate;
    struct watched_file key;
    const struct log *log;
    struct tls_identity *current; /* only the event loop touches it */
    struct tls_identity *renewal; /* read, and not yet adopted */
};

void tls_identity_release(struct tls_identity *identity)
{
    assert(!identity || identity->references > 0);
    if (!identity || --identity->references > 0)
        return;
    gnutls_certificate_free_credentials(identity->credentials);
    free(identity);
}

static bool has_changed(struct watched_file *file)
{
    struct stat status = {0};
    stat(file->path, &status);
    bool changed = status.st_ino != file->inode || status.st_ctim.tv_sec != file->changed.tv_sec ||
                   status.st_ctim.tv_nsec != file->changed.tv_nsec;
    file->inode = status.st_ino;
    file->changed = status.st_ctim;
    return changed;
}

static bool files_have_changed(struct tls *tls)
{
    bool certificate_changed = has_changed(&tls->certificate);
    return has_changed(&tls->key) || certificate_changed;
}

static gnutls_datum_t datum_of(const struct buffer *buffer)
{
    return (gnutls_datum_t){(unsigned char *)buffer_text(buffer), (unsigned)buffer->length};
}

/* NULL on failure. */
static struct tls_identity *load(const struct tls *tls, struct error *error)
{
    struct buffer certificate = {.limit = PEM_BYTES_MAX};
    struct buffer key = {.limit = PEM_BYTES_MAX};
    struct tls_identity *identity = memory_new(sizeof *identity);
    identity->references = 1;
    if (gnutls_certificate_allocate_credentials(&identity->credentials) < 0)
        memory_check(NULL);
    bool loaded = file_read(tls->certificate.path, &certificate, error) &&
                  file_read(tls->key.path, &key, error);
    if (loaded) {
        gnutls_datum_t chain = datum_of(&certificate);
        gnutls_datum_t secret = datum_of(&key);
        int status = gnutls_certificate_set_x509_key_mem(identity->credentials, &chain, &secret,
                                                         GNUTLS_X509_FMT_PEM);
        loaded =
            status >= 0 || error_set(error, "cannot use the certificate %s with the key %s: %s",
                                     tls->certificate.path, tls->key.path, gnutls_strerror(status));
    }
    buffer_free(&certificate);
    buffer_wipe(&key);
    if (loaded)
        return identity;
    tls_identity_release(identity);
    return NULL;
}

struct tls *tls_open(const char *certificate_path, const char *key_path, const struct log *log,
                     struct error *error)
{
    struct tls *tls = memory_new(sizeof *tls);
    tls->certificate.path = memory_string(certificate_path);
    tls->key.path = memory_string(key_path);
    tls->log = log;
    files_have_changed(tls);
    if ((tls->current = load(tls, error)))
        return tls;
    tls_close(tls);
    return NULL;
}

void tls_close(struct tls *tls)
{
    if (!tls)
        return;
    tls_identity_release(tls->current);
    free(tls->certificate.path);
    free(tls->key.path);
    free(tls);
}

void tls_read_renewal(struct tls *tls)
{
    struct error error;
    if (files_have_changed(tls) && !(tls->renewal = load(tls, &error)))
        log_error(tls->log, "the old certificate stays in force: %s", error.message);
}

void tls_adopt_renewal(struct tls *tls)
{
    if (!tls->renewal)
        return;
    tls_identity_release(tls->current);
    tls->current = tls->renewal;
    tls->renewal = NULL;
    log_info(tls->log, "the certificate was reloaded");
}

struct tls_identity *tls_identify(struct tls *tls, void *session)
{
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, tls->current->credentials);
    tls->current->references++;
    return tls->current;
}
