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

/*
 * The end of a SELECT of a grant's tokens of one kind, the oldest first or with "DESC" the newest.
 * Given `kind = 'x'`, PostgreSQL may walk all tokens by id when one grant has most of them.
 */
#define TOKENS_IN_ORDER(grant_id, kind, direction)                                                 \
    " FROM token_record WHERE grant_id = " grant_id " AND kind BETWEEN " kind " AND " kind         \
    " ORDER BY kind " direction ", id " direction

/* A column: the position of the newest access token of the grant `g`, or NULL. */
#define LAST_POSITION "(SELECT position" TOKENS_IN_ORDER("g.id", "'access'", "DESC") " LIMIT 1)"

/* Spends the DPoP proof and claims the signing key, which comes before any token is added. */
enum issue_outcome sql_admit_issue(struct database *database, const struct issue *issue);

/* Of a grant's few oldest tokens of a kind, deletes those up to `position` or retired by `by_ms`.
 */
void sql_prune_tokens(struct database *database, const struct issue *issue, const char *kind,
                      int64_t position, int64_t by_ms);

/* `position` counts the grant's tokens of that kind, from 1. */
void sql_add_access_token(struct database *database, const struct issue *issue, int64_t position,
                          const char *event);
void sql_add_refresh_token(struct database *database, const struct issue *issue, int64_t position,
                           int64_t predecessor_issued_at);

enum issue_outcome sql_rotate_refresh_token(struct database *database, struct issue *issue);
