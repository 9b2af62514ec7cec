#include "web/server/tls.h"

#include "core/base/file.h"
#include "core/base/memory.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>

#define PEM_BYTES_MAX ((size_t)1024 * 1024)
#define ACME_PROTOCOL "acme-tls/1"

struct tls_identity {
    gnutls_certificate_credentials_t credentials;
    int64_t expires_at;
    char *name; /* of a challenge */
    _Atomic size_t references;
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
    struct tls_identity *renewal; /* read, and not yet adopted */

    pthread_mutex_t lock; /* guards the rest */
    struct tls_identity *current;
    struct tls_identity *challenge;
};

static struct tls_identity *retain(struct tls_identity *identity)
{
    if (identity)
        identity->references++;
    return identity;
}

static void release(struct tls_identity *identity)
{
    if (!identity || --identity->references > 0)
        return;
    gnutls_certificate_free_credentials(identity->credentials);
    free(identity->name);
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

static gnutls_datum_t datum_of(struct slice bytes)
{
    return (gnutls_datum_t){(unsigned char *)bytes.data, (unsigned)bytes.length};
}

static int64_t expiry_of(gnutls_certificate_credentials_t credentials)
{
    gnutls_datum_t der;
    gnutls_x509_crt_t leaf;
    time_t expiry = 0;
    if (gnutls_x509_crt_init(&leaf) < 0)
        memory_check(NULL);
    if (gnutls_certificate_get_crt_raw(credentials, 0, 0, &der) >= 0 &&
        gnutls_x509_crt_import(leaf, &der, GNUTLS_X509_FMT_DER) >= 0)
        expiry = gnutls_x509_crt_get_expiration_time(leaf);
    gnutls_x509_crt_deinit(leaf);
    return expiry > 0 ? expiry : 0;
}

/* Returns NULL, or why it failed. */
static const char *parse(struct slice chain_pem, struct slice key_pem, struct tls_identity **parsed)
{
    struct tls_identity *identity = memory_new(sizeof *identity);
    identity->references = 1;
    if (gnutls_certificate_allocate_credentials(&identity->credentials) < 0)
        memory_check(NULL);
    gnutls_datum_t chain = datum_of(chain_pem);
    gnutls_datum_t key = datum_of(key_pem);
    int status = gnutls_certificate_set_x509_key_mem(identity->credentials, &chain, &key,
                                                     GNUTLS_X509_FMT_PEM);
    if (status < 0) {
        release(identity);
        return gnutls_strerror(status);
    }
    identity->expires_at = expiry_of(identity->credentials);
    *parsed = identity;
    return NULL;
}

/* NULL on failure. */
static struct tls_identity *load(const struct tls *tls, struct error *error)
{
    struct buffer certificate = {.limit = PEM_BYTES_MAX};
    struct buffer key = {.limit = PEM_BYTES_MAX};
    struct tls_identity *identity = NULL;
    if (file_read(tls->certificate.path, &certificate, error) &&
        file_read(tls->key.path, &key, error)) {
        const char *problem = parse(buffer_slice(&certificate), buffer_slice(&key), &identity);
        if (problem)
            error_set(error, "cannot use the certificate %s with the key %s: %s",
                      tls->certificate.path, tls->key.path, problem);
    }
    buffer_free(&certificate);
    buffer_wipe(&key);
    return identity;
}

struct tls *tls_new(const struct log *log)
{
    struct tls *tls = memory_new(sizeof *tls);
    tls->log = log;
    pthread_mutex_init(&tls->lock, NULL);
    return tls;
}

struct tls *tls_open(const char *certificate_path, const char *key_path, const struct log *log,
                     struct error *error)
{
    struct tls *tls = tls_new(log);
    tls->certificate.path = memory_string(certificate_path);
    tls->key.path = memory_string(key_path);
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
    release(tls->current);
    release(tls->challenge);
    pthread_mutex_destroy(&tls->lock);
    free(tls->certificate.path);
    free(tls->key.path);
    free(tls);
}

static void replace(struct tls *tls, struct tls_identity **place, struct tls_identity *identity)
{
    pthread_mutex_lock(&tls->lock);
    struct tls_identity *old = *place;
    *place = identity;
    pthread_mutex_unlock(&tls->lock);
    release(old);
}

bool tls_has_files(const struct tls *tls)
{
    return tls && tls->key.path;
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
    replace(tls, &tls->current, tls->renewal);
    tls->renewal = NULL;
    log_info(tls->log, "the certificate was reloaded");
}

static bool present(struct tls *tls, struct tls_identity **place, const char *name,
                    struct slice pem, struct error *error)
{
    struct tls_identity *identity = NULL;
    const char *problem = pem.data ? parse(pem, pem, &identity) : NULL;
    if (problem)
        return error_set(error, "GnuTLS cannot use the certificate: %s", problem);
    if (identity)
        identity->name = memory_string(name);
    replace(tls, place, identity);
    return true;
}

bool tls_present(struct tls *tls, struct slice pem, struct error *error)
{
    return present(tls, &tls->current, NULL, pem, error);
}

bool tls_present_challenge(struct tls *tls, const char *name, struct slice pem, struct error *error)
{
    return present(tls, &tls->challenge, name, pem, error);
}

int64_t tls_expires_at(struct tls *tls)
{
    pthread_mutex_lock(&tls->lock);
    int64_t expires_at = tls->current ? tls->current->expires_at : 0;
    pthread_mutex_unlock(&tls->lock);
    return expires_at;
}

static bool asks_for_name(gnutls_session_t session, const char *name)
{
    char asked[256];
    size_t length = sizeof asked;
    unsigned type = 0;
    return gnutls_server_name_get(session, asked, &length, &type, 0) >= 0 &&
           slice_is_caseless((struct slice){asked, length}, name);
}

/*
 * After the client's hello. With no certificate yet, the handshake fails: a self-signed one would
 * teach people to click past a warning, and then to send a password.
 */
static int choose_identity(gnutls_session_t session)
{
    struct tls_session *state = gnutls_session_get_ptr(session);
    const struct tls_identity *identity = state->identity;
    gnutls_datum_t protocol;
    state->is_validation =
        gnutls_alpn_get_selected_protocol(session, &protocol) >= 0 &&
        slice_is((struct slice){(const char *)protocol.data, protocol.size}, ACME_PROTOCOL);
    if (state->is_validation)
        identity = asks_for_name(session, state->challenge->name) ? state->challenge : NULL;
    if (identity)
        return gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, identity->credentials);
    gnutls_alert_send(session, GNUTLS_AL_FATAL, GNUTLS_A_UNRECOGNIZED_NAME);
    return GNUTLS_E_UNRECOGNIZED_NAME;
}

void tls_begin(struct tls *tls, void *session, struct tls_session *state)
{
    pthread_mutex_lock(&tls->lock);
    *state = (struct tls_session){retain(tls->current), retain(tls->challenge), false};
    pthread_mutex_unlock(&tls->lock);
    if (state->challenge) {
        const gnutls_datum_t protocols[] = {datum_of(SLICE("http/1.1")),
                                            datum_of(SLICE(ACME_PROTOCOL))};
        gnutls_alpn_set_protocols(session, protocols, COUNT_OF(protocols),
                                  GNUTLS_ALPN_SERVER_PRECEDENCE);
    }
    /* libmicrohttpd reads this pointer only for pre-shared keys, which are not in use. */
    gnutls_session_set_ptr(session, state);
    gnutls_handshake_set_post_client_hello_function(session, choose_identity);
}

void tls_end(struct tls_session *state)
{
    release(state->identity);
    release(state->challenge);
}
