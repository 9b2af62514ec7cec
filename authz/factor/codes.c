#include "authz/factor/codes.h"

#include "core/base/encoding.h"
#include "core/crypto/cipher.h"
#include "core/crypto/random.h"
#include "core/crypto/totp.h"
#include "web/page.h"

#include <string.h>

/* 80 random bits, so a plain hash guards them, and they outlive mac.key. */
#define RECOVERY_CHARACTERS 16

static struct digest key_for(const struct sealer *sealer, const char *user_id)
{
    return sealer_mac(sealer, "totp key", slice_of(user_id));
}

const char *codes_seal_secret(const struct page_request *page, const struct user *user,
                              struct slice secret)
{
    struct digest key = key_for(page->authz->sealer, user->id);
    return base64url_text(page->arena, cipher_encrypt(page->arena, &key, secret));
}

struct slice codes_open_secret(const struct sealer *sealer, struct arena *arena,
                               const struct factor *totp)
{
    struct digest key = key_for(sealer, totp->user_id);
    struct buffer encrypted = {0};
    struct slice secret = base64url_decode(&encrypted, slice_of(totp->key))
                              ? cipher_decrypt(arena, &key, buffer_slice(&encrypted))
                              : SLICE_ABSENT;
    buffer_free(&encrypted);
    return secret;
}

static struct digest recovery_hash(struct arena *arena, const struct user *user, const char *code)
{
    return digest_of(slice_of(arena_format(arena, "%s %s", user->id, code)));
}

const struct recovery_hashes *codes_make_recovery(struct page_request *page,
                                                  const struct user *user)
{
    static const char alphabet[] = "abcdefghijkmnpqrstuvwxyz23456789"; /* no l, o, 0 or 1 */
    struct recovery_hashes *hashes = arena_new(page->arena, sizeof *hashes);
    page_set_flag(page->values, "shows_codes", true);
    for (size_t i = 0; i < RECOVERY_CODES; i++) {
        char *code = arena_new(page->arena, RECOVERY_CHARACTERS + 1);
        random_fill(code, RECOVERY_CHARACTERS);
        for (size_t j = 0; j < RECOVERY_CHARACTERS; j++)
            code[j] = alphabet[code[j] & 31];
        hashes->items[i] = recovery_hash(page->arena, user, code);
        page_set_text(
            page_add_item(page->values, "recovery_codes"), "code",
            arena_format(page->arena, "%.4s-%.4s-%.4s-%.4s", code, code + 4, code + 8, code + 12));
    }
    return hashes;
}

const char *codes_typed(const struct page_request *page)
{
    struct slice rest = slice_of(form_value(&page->form, "code"));
    char *code = arena_new(page->arena, rest.length + 1);
    size_t length = 0;
    for (size_t i = 0; i < rest.length; i++) {
        char letter = rest.data[i];
        if (letter >= 'A' && letter <= 'Z')
            letter = (char)(letter - 'A' + 'a');
        if (letter > ' ' && letter <= '~' && letter != '-')
            code[length++] = letter;
    }
    return code;
}

struct factor_proof codes_read_proof(const struct page_request *page, const struct user *user,
                                     const struct factor *held)
{
    const char *code = codes_typed(page);
    if (strlen(code) == RECOVERY_CHARACTERS)
        return (struct factor_proof){
            .kind = PROOF_RECOVERY_CODE,
            .code_hash = recovery_hash(page->arena, user, code),
        };
    while (held && held->kind != FACTOR_TOTP)
        held = held->next;
    struct slice secret =
        held ? codes_open_secret(page->authz->sealer, page->arena, held) : SLICE_ABSENT;
    int64_t step = secret.data ? totp_match(secret, code, clock_seconds(page->authz->clock)) : 0;
    return (struct factor_proof){
        .kind = PROOF_TOTP,
        .factor_id = step ? held->id : NULL,
        .counter = step,
    };
}
