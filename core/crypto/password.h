/*
 * Argon2id, from libargon2. Hashing takes tens of milliseconds: a server uses LANE_PASSWORD.
 * Keyboards differ in whether they compose a letter with its accent, so a password is hashed in
 * Unicode's composed form, NFC, as RFC 8265 §4.2.2 has it.
 */
#pragma once

#include "core/base/arena.h"

/* Why `password` may not be chosen, or NULL if it may. */
const char *password_problem(const char *password);

/* Whether two entries of a new password agree. */
bool password_is_same(const char *first, const char *second);

/* The PHC string to store, or NULL if there was no memory for the work. */
char *password_hash(struct arena *arena, const char *password);

/*
 * With a NULL `hash` this fails after the same work, so timing does not reveal which accounts
 * exist.
 */
bool password_verify(const char *hash, const char *password);
