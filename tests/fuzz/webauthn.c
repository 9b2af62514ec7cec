/* What a browser says of a passkey, and what a person types as a code. */
#include "core/crypto/webauthn.h"
#include "core/base/encoding.h"
#include "core/crypto/digest.h"
#include "core/crypto/totp.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

/* The next part, decoded if it is base64url, since seeds are text. The block has its exact size. */
static struct slice binary_part(struct arena *arena, struct slice *input)
{
    struct slice part = fuzz_part(arena, input);
    struct buffer *bytes = fuzz_buffer(arena);
    if (!base64url_decode(bytes, part) || !bytes->length)
        return part;
    return (struct slice){memcpy(arena_new(arena, bytes->length), bytes->data, bytes->length),
                          bytes->length};
}

static void check_accepted(const struct webauthn_response *response,
                           const struct webauthn_facts *facts)
{
    struct digest id_hash = digest_of(SLICE("localhost"));
    struct slice data = response->authenticator_data;
    REQUIRE(facts->challenge != NULL && facts->counter >= 0 && facts->counter <= UINT32_MAX);
    REQUIRE(data.length >= 37 && slice_equal(slice_first(data, 32), digest_slice(&id_hash)));
    REQUIRE((data.data[32] & 1) && facts->verified_user == !!(data.data[32] & 4));
}

/* Parts: the client data, the authenticator data, the public key, and the signature or a code. */
void fuzz_webauthn(struct arena *arena, struct slice input)
{
    const struct relying_party party = {"localhost", "http://localhost"};
    struct webauthn_response response;
    response.client_data = fuzz_part(arena, &input);
    response.authenticator_data = binary_part(arena, &input);
    response.public_key = binary_part(arena, &input);
    response.signature = binary_part(arena, &input);

    struct webauthn_facts facts;
    if (!webauthn_check_registration(arena, &party, &response, &facts)) {
        check_accepted(&response, &facts);
        REQUIRE(facts.credential_id.length >= 1 && facts.credential_id.length <= 1023);
        REQUIRE(webauthn_check_assertion(arena, &party, &response, &facts) != NULL);
    } else if (!webauthn_check_assertion(arena, &party, &response, &facts)) {
        check_accepted(&response, &facts);
    }

    const char *code = arena_text(arena, response.signature);
    REQUIRE(!totp_match(SLICE("12345678901234567890"), code, 59) || strlen(code) == TOTP_DIGITS);
}
