/*
 * The server's certificate, for libmicrohttpd's GnuTLS. Its files are read again whenever they
 * change, so a renewal needs no signal. A pair that does not load leaves the old one in force.
 */
#pragma once

#include "core/base/error.h"
#include "core/base/log.h"

/* libmicrohttpd's default would allow TLS 1.0, and key exchange without forward secrecy. */
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:%SERVER_PRECEDENCE"

struct tls;
struct tls_identity;

/* Both files are PEM. NULL on failure. The log outlives the result. */
struct tls *tls_open(const char *certificate_path, const char *key_path, const struct log *log,
                     struct error *error);
void tls_close(struct tls *tls);

/* Called in turn: the first on a worker, where it reads files that changed; the second on the loop.
 */
void tls_read_renewal(struct tls *tls);
void tls_adopt_renewal(struct tls *tls);

/* Gives a new gnutls_session_t the current certificate, to be released when the session ends. */
struct tls_identity *tls_identify(struct tls *tls, void *session);
void tls_identity_release(struct tls_identity *identity);
