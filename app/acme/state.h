/*
 * When the next order is due, and why the last one failed. Times are Unix seconds.
 *
 * An attempt is stored as a failure before it is made, so a crash counts too, and a restart waits
 * as long as the process would have. The waits allow four orders in the first hour: Let's Encrypt
 * allows five failed validations, and then one every twelve minutes.
 */
#pragma once

#include "app/acme/client.h"
#include "app/acme/x509.h"

#define ACME_NAME_BYTES 256
#define ACME_DIGEST_BYTES 48
#define ACME_REASON_BYTES 1024
#define ACME_CURE_BYTES 256

/* It holds no pointer, so a copy may go to another thread. */
struct acme_state {
    char name[ACME_NAME_BYTES];
    char directory[ACME_DIGEST_BYTES]; /* a digest of its URL */
    char settings[ACME_DIGEST_BYTES];  /* a digest of the others that an attempt depends on */

    int64_t expires_at; /* of the certificate in use; 0 if there is none */
    int64_t renew_at;   /* 0: at once */
    int64_t lifetime;   /* 0 unless the certificate is from this directory */

    int64_t failures; /* attempts since the last success */
    int64_t orders;   /* those of them that placed an order */
    int64_t attempted_at;
    int64_t retry_at;
    int64_t allowed_at;             /* by the authority's Retry-After */
    char reason[ACME_REASON_BYTES]; /* empty unless the last attempt ran to a failure */
    char cure[ACME_CURE_BYTES];
};

/*
 * Another name or directory starts afresh. Other changed settings, or `is_reload`, suggest that
 * the operator has mended something, so the wait is cut as short as the authority's limits allow.
 */
void acme_state_configure(struct acme_state *state, const struct acme_settings *settings,
                          const struct outbound_settings *outbound, bool is_reload);

/* `chain` is NULL for none. One that another directory issued is replaced at once. */
void acme_state_set_certificate(struct acme_state *state, const struct x509_chain *chain,
                                int64_t obtained_at, bool is_from_directory);

/* When the next attempt is due. If the clock was set back, the wait does not grow. */
int64_t acme_state_due_at(struct acme_state *state, int64_t now);

/* An attempt begins, may place an order, and then fails or succeeds. */
void acme_state_begin(struct acme_state *state, int64_t now);
void acme_state_count_order(struct acme_state *state, int64_t now);
void acme_state_fail(struct acme_state *state, const struct acme_failure *failure, int64_t now);
void acme_state_succeed(struct acme_state *state);

/* For people: the certificate's expiry, and what failed or when the renewal is due. */
const char *acme_state_describe(struct arena *arena, const struct acme_state *state, int64_t now);

json_t *acme_state_to_json(struct arena *arena, const struct acme_state *state);

/* False, leaving the state zeroed, if `json` is not what acme_state_to_json() makes. */
bool acme_state_from_json(const json_t *json, struct acme_state *state);
