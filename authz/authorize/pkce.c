#include "authz/authorize/pkce.h"

#include "core/base/encoding.h"
#include "core/crypto/digest.h"

#include <string.h>

#define BASE64URL "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

static bool is_word(const char *text, const char *alphabet, size_t shortest, size_t longest)
{
    size_t length = strspn(text, alphabet);
    return text[length] == '\0' && length >= shortest && length <= longest;
}

struct oauth_error pkce_check_challenge(const char *challenge, const char *method)
{
    if (!challenge)
        return invalid_request("code_challenge is missing: this server requires PKCE");
    /* §4.3: a missing method means "plain". */
    if (!text_equal(method, "S256"))
        return invalid_request("code_challenge_method must be S256");
    if (!is_word(challenge, BASE64URL, 43, 43))
        return invalid_request("code_challenge must be a SHA-256 hash in unpadded base64url");
    return OAUTH_OK;
}

/* §4.1 and §4.6. */
bool pkce_verify(const char *challenge, const char *verifier)
{
    if (!verifier || !is_word(verifier, BASE64URL ".~", 43, 128))
        return false;
    struct digest hash = digest_of(slice_of(verifier));
    struct buffer expected = {0};
    base64url_encode(&expected, digest_slice(&hash));
    bool matches = secret_equal(challenge, buffer_text(&expected));
    buffer_free(&expected);
    return matches;
}
