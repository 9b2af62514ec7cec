/*
 * The server's certificate, for libmicrohttpd's GnuTLS. Each session keeps the one that it began
 * with, so a renewal closes no connection.
 *
 * It comes from files or from ACME. Files are read again whenever they change, so a renewal needs
 * no signal. A pair that does not load leaves the old one in force.
 */
#pragma once

#include "core/base/error.h"
#include "core/base/log.h"
#include "core/base/slice.h"

/* libmicrohttpd's default would allow TLS 1.0, and key exchange without forward secrecy. */
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:%SERVER_PRECEDENCE"

struct tls;
struct tls_identity;

/* Both files are PEM. NULL on failure. The log outlives the result. */
struct tls *tls_open(const char *certificate_path, const char *key_path, const struct log *log,
                     struct error *error);

/* For ACME: it has no files, and refuses every handshake until tls_present(). */
struct tls *tls_new(const struct log *log);
void tls_close(struct tls *tls);

/* With files, called in turn: the first on a worker, where it reads them; the second on the loop.
 */
bool tls_has_files(const struct tls *tls);
void tls_read_renewal(struct tls *tls);
void tls_adopt_renewal(struct tls *tls);

/*
 * Safe on any thread. `pem` holds a key and its chain, or is absent to present none. A challenge
 * goes only to a client that asks for `name` with the protocol acme-tls/1 (RFC 8737 §3).
 */
bool tls_present(struct tls *tls, struct slice pem, struct error *error);
bool tls_present_challenge(struct tls *tls, const char *name, struct slice pem,
                           struct error *error);

/* In Unix seconds; 0 while there is no certificate. */
int64_t tls_expires_at(struct tls *tls);

struct tls_session {
    struct tls_identity *identity;
    struct tls_identity *challenge;
    bool is_validation; /* it speaks acme-tls/1, which carries no request */
};

/* Prepares a new gnutls_session_t. `state` stays in place until tls_end(). */
void tls_begin(struct tls *tls, void *session, struct tls_session *state);
void tls_end(struct tls_session *state);
