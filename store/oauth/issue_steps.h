/* What issue.c and rotation.c share. Private to them. */
#pragma once

#include "store/oauth/grant_row.h"
#include "store/oauth/issue.h"

/* The write may be run again, and then sets everything from `grant` on afresh. */
struct issue {
    enum token_source source;
    const struct new_tokens *tokens;
    struct write *write;

    struct grant grant;
    enum issue_outcome outcome;
    bool is_behind; /* `current` is further down the chain than the new refresh token */
    struct digest current;
};

/* A column: the position of the newest access token of the grant `g`, or NULL. */
#define LAST_POSITION "(SELECT position" TOKENS_IN_ORDER("g.id", "'access'", "DESC") " LIMIT 1)"

/* A condition on the grant `g`. The caller has checked it, but perhaps before a long wait. */
#define IS_ENABLED                                                                                 \
    " (SELECT disabled FROM client_record WHERE client_id = g.client_id) = 0"                      \
    " AND (g.user_id IS NULL OR (SELECT disabled FROM user_record WHERE id = g.user_id) = 0)"

/* Spends the DPoP proof and claims the signing key, which comes before any token is added. */
enum issue_outcome sql_admit_issue(struct database *database, const struct issue *issue);

/* Of the grant's oldest tokens of a kind, deletes those up to `position` or retired by `by_ms`. */
void sql_prune_tokens(struct database *database, const struct issue *issue, const char *kind,
                      int64_t position, int64_t by_ms);

/* `position` counts the grant's tokens of that kind, from 1. */
void sql_add_access_token(struct database *database, const struct issue *issue, int64_t position,
                          const char *event);
void sql_add_refresh_token(struct database *database, const struct issue *issue, int64_t position,
                           int64_t predecessor_issued_at);

enum issue_outcome sql_rotate_refresh_token(struct database *database, struct issue *issue);
