/*
 * How often a password may be guessed. A name that exists is counted as one that does not, so
 * the throttle cannot reveal which do. Its memory is fixed, and is lost on restart. Safe on any
 * thread.
 */
#pragma once

#include "core/base/address.h"
#include "core/base/clock.h"
#include "core/crypto/seal.h"
#include "store/store.h"

#define THROTTLE_UNAVAILABLE (-1)

struct throttle;

struct throttle *throttle_new(const struct clock *clock);
void throttle_free(struct throttle *throttle);

/* For replicas, before its first use: keeps the counts in the database instead. */
void throttle_share(struct throttle *throttle, struct store *store, const struct sealer *sealer);

struct attempt {
    struct address peer;
    const char *name;
    /* The account's, or NULL. A new password starts the name's counts afresh, whoever set it. */
    const char *password_hash;
    /*
     * Set if this browser has proved that it signed in under this name before. Only its own
     * failures then count against it, so others cannot lock it out.
     */
    const char *device;
};

/* The seconds until the attempt may be made; 0 for now; or THROTTLE_UNAVAILABLE. */
int64_t throttle_wait(struct throttle *throttle, const struct attempt *attempt);

/*
 * As throttle_wait(), but a result of 0 also counts the attempt as failed. Counting comes before
 * the password is checked, so that parallel guesses gain nothing.
 */
int64_t throttle_charge(struct throttle *throttle, const struct attempt *attempt);

/* Takes back one charge, for an attempt that succeeded. Earlier failures stay counted. */
void throttle_refund(struct throttle *throttle, const struct attempt *attempt);
