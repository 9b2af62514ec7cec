/*
 * The folder acme/ of the data directory:
 *
 *     account.key   the account's key
 *     NAME.pem      a line of JSON that says where and when it was obtained, a key and its chain.
 *                   One file holds both, so no crash can leave a key with another's certificate.
 *     state.json    see state.h
 */
#pragma once

#include "app/acme/state.h"

/* Creates the key if there is none. NULL on failure. */
EVP_PKEY *acme_files_account_key(struct arena *arena, const char *data_directory,
                                 struct error *error);

struct acme_certificate {
    struct slice pem; /* the key and the chain; absent if there is no certificate */
    struct x509_chain chain;
    const char *directory; /* of the authority */
    int64_t obtained_at;
};

/* A missing file is no failure. */
bool acme_files_read_certificate(struct arena *arena, const char *data_directory, const char *name,
                                 struct acme_certificate *certificate, struct error *error);
bool acme_files_write_certificate(const char *data_directory, const char *name,
                                  const struct acme_certificate *certificate, struct error *error);

/* False, leaving the state zeroed, if the last server did not use ACME or the file is damaged. */
bool acme_files_read_state(const char *data_directory, struct acme_state *state);
bool acme_files_write_state(const char *data_directory, const struct acme_state *state,
                            struct error *error);
void acme_files_remove_state(const char *data_directory);

/* For a restore: takes the files that `data_directory` lacks. Its own are at least as new. */
bool acme_files_adopt(const char *stage, const char *data_directory, struct error *error);
