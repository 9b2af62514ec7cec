/* Base64 and percent encoding. Encoders append; a decoder that fails may have appended a part. */
#pragma once

#include "core/base/arena.h"
#include "core/base/buffer.h"

/* RFC 4648 §4, padded. The decoder refuses white space and wrong padding. */
void base64_encode(struct buffer *out, struct slice bytes);
bool base64_decode(struct buffer *out, struct slice text);

/* RFC 4648 §5, unpadded. The decoder accepts only the one spelling that the encoder writes. */
void base64url_encode(struct buffer *out, struct slice bytes);
bool base64url_decode(struct buffer *out, struct slice text);
char *base64url_text(struct arena *arena, struct slice bytes);

/* Whether `text` is not empty, and has only characters of that alphabet. */
bool base64url_is_text(const char *text);

/* Escapes all but the unreserved characters of RFC 3986 §2.3. */
void percent_encode(struct buffer *out, struct slice bytes);

/* Fails on a malformed escape. The result may hold any byte, NUL included. */
bool percent_decode(struct buffer *out, struct slice text, bool plus_is_space);
