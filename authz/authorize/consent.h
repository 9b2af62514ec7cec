/* What a signed-in user is asked about one client and one service, and whether to ask at all. */
#pragma once

#include "authz/authorize/authorization.h"
#include "store/oauth/codes.h"
#include "store/oauth/refusals.h"

struct consent {
    const struct authorization *authorization;
    scope_set allowed;    /* all that the user may hold; none if the service is closed to them */
    scope_set requested;  /* may go beyond `allowed` */
    scope_set declined;   /* named only by a request for every scope of the server */
    scope_set earlier;    /* held by this user's live grants to this client */
    scope_set remembered; /* the part of `earlier` that may be granted without asking */
    scope_set foreseen;   /* not requested, but this client would not ask for it later */
    scope_set refused;    /* wanted by this app's calls that the gate has just refused */
    const struct refusal *latest_refusal; /* of those, or NULL */
    const struct refusal *refusals;       /* all of the user's */
};

/* The authorization must name its service. */
enum store_result consent_load(const struct page_request *page,
                               const struct authorization *authorization, struct consent *consent);

/* What choosing `scopes` grants: those that the user may hold, and what they imply. */
scope_set consent_limit(const struct consent *consent, scope_set scopes);

/* The boxes that start out ticked. */
scope_set consent_suggested(const struct consent *consent);

bool consent_is_remembered(const struct consent *consent);

/* What store_create_code() needs in order to grant `scopes`. */
struct approval consent_approval(const struct page_request *page, const struct consent *consent,
                                 scope_set scopes);

/* The code for an approval. The same answer to the same request always has the same code. */
const char *consent_code(const struct page_request *page, const struct consent *consent,
                         const struct approval *approval);

/* The user has answered, with no scope for Deny. Ends the refusals that were shown or are met. */
void consent_end_refusals(const struct page_request *page, const struct consent *consent,
                          scope_set granted);

/* The names of what an answer takes from earlier grants, given the boxes that were ticked before.
 */
const char *consent_withdrawn(const struct page_request *page, const struct consent *consent,
                              scope_set before, scope_set granted);

/* Records the members that a bundle's page showed, so that the home page offers only others. */
void consent_note_members(const struct page_request *page, const struct consent *consent);
