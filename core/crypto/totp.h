/* Time-based one-time passwords (RFC 6238) as every app makes them: SHA-1, 6 digits and 30 s. */
#pragma once

#include "core/base/arena.h"

#define TOTP_SECRET_BYTES 20 /* RFC 4226 §4 */
#define TOTP_DIGITS 6

/* The time step of `code`, if that is the present one or is next to it (§5.2). Otherwise 0. */
int64_t totp_match(struct slice secret, const char *code, int64_t now);

/* The secret as apps take it: in base32 (RFC 4648 §6), unpadded. */
const char *totp_secret_text(struct arena *arena, struct slice secret);
