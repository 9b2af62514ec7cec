/* The code that a person carries from a device to a browser (RFC 8628 §6.1): "WDJB-MJHT". */
#pragma once

#include "core/crypto/seal.h"

const char *user_code_new(struct arena *arena);

/* What was meant by `typed`, spelled as user_code_new() does. NULL if it cannot be a user code. */
const char *user_code_read(struct arena *arena, const char *typed);

/* What may be stored of it. */
struct digest user_code_mac(const struct sealer *sealer, const char *code);
