/*
 * The second issuer is the same server under a path. It looks like a separate one because its
 * replies name it, and because each issuer refuses what the transcript shows that the other issued.
 */
#pragma once

#include "app/lab/filter/exchange.h"

const char *issuer_url(const struct lab_exchange *exchange, enum issuer issuer);

/* A copy that shares all else with `policy`, which must outlast it. It is never freed itself. */
const struct policy *issuers_second_policy(struct arena *arena, const struct policy *policy);

/*
 * Has the server answer as the second issuer where that was asked, so that its tokens name it and
 * assertions must be addressed to it. This comes after the check of Host.
 */
void issuers_choose_policy(struct lab_exchange *exchange);

/* Refuses a client, a refresh token or an access token that belongs to the other issuer. */
void issuers_refuse_foreign(struct lab_exchange *exchange);

/*
 * Makes a reply name the issuer that was asked. Resource metadata names the scenario's current
 * issuer.
 */
void issuers_name_in_reply(struct lab_exchange *exchange);

/* Rewrites authorization server metadata as the second issuer's. */
void issuers_describe_second(struct lab_exchange *exchange);
