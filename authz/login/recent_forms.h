/*
 * The forms that are being handled, and for a minute the reply to each user's latest one. Only
 * form_once.c uses this. Its memory is bounded, and is lost on restart. Safe on any thread.
 */
#pragma once

#include "core/base/clock.h"
#include "core/base/list.h"
#include "core/crypto/digest.h"
#include "store/store.h"
#include "web/http.h"

struct recent_forms;

struct recent_forms *recent_forms_new(const struct clock *clock);
void recent_forms_free(struct recent_forms *forms);

/* For replicas, before its first use: keeps the claims and the replies in the database. */
void recent_forms_share(struct recent_forms *forms, struct store *store);

/* The right to handle one form. The caller sets `hash` and `lane`. */
struct form_claim {
    struct digest hash;
    enum lane lane;
    struct link link;
};

/*
 * Waits while another request holds a claim with the same hash. LANE_PAGE must not wait for a slow
 * lane, so in that case this sets `claim->lane` to the holder's lane, and returns false.
 * False with the lane unchanged means that the database or another replica did not answer in time.
 */
bool recent_forms_claim(struct recent_forms *forms, struct form_claim *claim);
void recent_forms_release(struct recent_forms *forms, struct form_claim *claim);

/* Replaces the user's earlier reply, which a later form may have made untrue. */
void recent_forms_keep_reply(struct recent_forms *forms, const struct digest *hash,
                             const char *user_id, struct slice reply);

/* Absent if there is none. */
struct slice recent_forms_find_reply(struct recent_forms *forms, struct arena *arena,
                                     const struct digest *hash);
