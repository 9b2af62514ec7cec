/* Widening a grant at its user's wish. Its live tokens change with it. */
#pragma once

#include "store/store.h"

struct widening {
    const char *user_id;
    int64_t grant_id;
    const char *binding; /* of the service under whose policy the caller has checked `scope` */
    const char *scope;   /* exactly as a refusal of that grant names it */
    bool is_offer;       /* or else a new member of its bundle, for which no call was refused */
};

/*
 * Answers the refusal, and audits "grant.widened". STORE_OK, changing nothing, if that has been
 * done already. STORE_NOT_FOUND if this user has no such grant, or the grant no such refusal.
 */
enum store_result store_widen_grant(struct store *store, const struct widening *widening);
