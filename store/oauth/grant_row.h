/* Steps that the operations on codes and grants share. Private to store/oauth/. */
#pragma once

#include "store/oauth/codes.h"
#include "store/sql/sql.h"

/*
 * The columns of a grant or code `g` and its user `u`. A statement selects the grant's id and then
 * these.
 */
#define GRANT_COLUMNS                                                                              \
    "g.user_id, u.name, g.client_id, u.group_names, u.admin, g.service, g.binding, g.scope"
#define GRANT_WIDTH 9

/*
 * The end of a SELECT of a grant's tokens of one kind, the oldest first or with "DESC" the newest.
 * Given `kind = 'x'`, PostgreSQL may walk all tokens by id when one grant has most of them.
 */
#define TOKENS_IN_ORDER(grant_id, kind, direction)                                                 \
    " FROM token_record WHERE grant_id = " grant_id " AND kind BETWEEN " kind " AND " kind         \
    " ORDER BY kind " direction ", id " direction

struct grant row_grant(struct row *row, struct arena *arena);

/* store_create_code() as a step of another operation. */
enum store_result sql_create_code(struct database *database, struct arena *arena,
                                  const struct approval *approval, const struct digest *hash);

/* The detail is "grant ID: " and then `what`. */
void sql_audit_grant(struct database *database, const char *event, const struct grant *grant,
                     const char *what);

void sql_end_grant(struct database *database, const struct grant *grant, const char *reason);

/*
 * Takes one scope from the grants, tokens and waiting codes that have the approval's user, client
 * and service, and audits "grant.narrowed" for each grant.
 */
void sql_withdraw_scope(struct database *database, struct arena *arena,
                        const struct approval *approval, const char *name);
