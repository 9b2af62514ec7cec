/*
 * A refresh token is FAMILY.SECRET.TAG.
 *
 * FAMILY is random, and the same in all tokens of one grant. SECRET is random in the first token,
 * and afterwards a keyed hash of the token before; so racing requests compute the same successor,
 * though only hashes are stored. TAG is a keyed hash of the rest. It proves that we minted a token
 * whose row is long gone, so reuse is detected for ever while a grant takes up constant room.
 */
#pragma once

#include "core/crypto/seal.h"
#include "store/oauth/grants.h"

const char *refresh_token_first(const struct sealer *sealer, struct arena *arena);
const char *refresh_token_next(const struct sealer *sealer, struct arena *arena, const char *token);

/* `token` itself or the later token of its chain that has this hash; NULL if there is none. */
const char *refresh_token_seek(const struct sealer *sealer, struct arena *arena, const char *token,
                               const struct digest *hash);

/* `token` may be any text. */
struct token_hashes refresh_token_hashes(const struct sealer *sealer, struct arena *arena,
                                         const char *token);
