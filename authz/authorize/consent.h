/* What a signed-in user is asked about one client and one service, and whether to ask at all. */
#pragma once

#include "authz/authorize/authorization.h"
#include "store/oauth/codes.h"

struct consent {
    const struct authorization *authorization;
    scope_set allowed;    /* all that the user may hold; none if the service is closed to them */
    scope_set requested;  /* may go beyond `allowed` */
    scope_set earlier;    /* held by this user's live grants to this client */
    scope_set remembered; /* the part of `earlier` that may be granted without asking */
    scope_set refused;    /* wanted by a call that the gate has just refused, and still lacking */
    const char *refused_call;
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
