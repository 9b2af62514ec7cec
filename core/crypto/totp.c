#include "core/crypto/totp.h"

#include "core/crypto/digest.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>

#define STEP_SECONDS 30

/* RFC 4226 §5.3. */
static bool is_code_of(struct slice secret, int64_t step, const char *code)
{
    unsigned char counter[8];
    for (size_t i = 0; i < sizeof counter; i++)
        counter[i] = (unsigned char)((uint64_t)step >> (56 - 8 * i));
    unsigned char mac[SHA_DIGEST_LENGTH];
    if (!HMAC(EVP_sha1(), secret.data, (int)secret.length, counter, sizeof counter, mac, NULL))
        abort();
    const unsigned char *bytes = mac + (mac[sizeof mac - 1] & 0x0f);
    int number = (bytes[0] & 0x7f) << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
    char digits[TOTP_DIGITS + 1] = "";
    for (int i = TOTP_DIGITS - 1; i >= 0; i--, number /= 10)
        digits[i] = (char)('0' + number % 10);
    return secret_equal(digits, code);
}

int64_t totp_match(struct slice secret, const char *code, int64_t now)
{
    int64_t matched = 0;
    for (int64_t step = now / STEP_SECONDS - 1; step <= now / STEP_SECONDS + 1; step++)
        if (is_code_of(secret, step, code))
            matched = step;
    return matched;
}

const char *totp_secret_text(struct arena *arena, struct slice secret)
{
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    const unsigned char *bytes = (const unsigned char *)secret.data;
    char *text = arena_new(arena, secret.length * 8 / 5 + 2);
    for (size_t bit = 0; bit < secret.length * 8; bit += 5) {
        size_t at = bit / 8;
        int pair = bytes[at] << 8 | (at + 1 < secret.length ? bytes[at + 1] : 0);
        text[bit / 5] = alphabet[pair >> (11 - bit % 8) & 31];
    }
    return text;
}
