/* Tokens that a user holds directly. Each is a grant of its own, with no client. */
#pragma once

#include "core/base/arena.h"
#include "store/store.h"

#define PERSONAL_TOKEN_PREFIX "postern_pat_"
#define PERSONAL_TOKENS_PER_USER 100

struct personal_token {
    const char *user_id;
    const char *service;
    const char *binding;
    const char *scope;
    const char *label; /* or NULL */
    int64_t lifetime_seconds;
    const char *actor; /* see store/audit/actor.h */
    const char *text;  /* set by the store, which keeps only its hash */
};

/* Why `label` may not label a token, or NULL if it may. */
const char *personal_token_label_problem(const char *label);

/*
 * STORE_NOT_FOUND if the user is gone or disabled. STORE_CONFLICT if the user already has
 * PERSONAL_TOKENS_PER_USER, a limit that does not apply to the command line.
 */
enum store_result store_create_personal_token(struct store *store, struct arena *arena,
                                              struct personal_token *token);
