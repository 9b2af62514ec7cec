/* QR codes, from libqrencode. */
#pragma once

#include "core/base/arena.h"

/* Sets the value `qr` for qr_code.html, unless the text is too long for a QR code. */
void qr_code_set(struct arena *arena, json_t *values, const char *text);
