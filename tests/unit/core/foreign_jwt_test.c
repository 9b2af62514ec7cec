/*
 * A token's "typ" decides whether libjwt or OpenSSL checks its signature. Every case here is signed
 * with each algorithm and each kind of "typ", and must get the same verdict every time.
 */
#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/base/memory.h"
#include "core/crypto/foreign_jwt.h"
#include "core/crypto/jwk.h"
#include "tests/unit/support.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <stdlib.h>
#include <string.h>

/* By the real clock every token here has expired, so a libjwt that read the clock would fail. */
#define NOW 1000000
#define SIGNATURE_BYTES_MAX 512

enum signing {
    SIGNED,
    BY_OTHER_KEY,
    OVER_OTHER_CLAIMS,
    BIT_FLIPPED,
    EMPTY,
    ALL_ZERO,
    TRUNCATED,
    ZERO_APPENDED,
    ZERO_PREPENDED,
    HALVES_WIDENED,
    OTHER_DIGEST,
    OTHER_PADDING,
    SHORT_SALT,
    HMAC_WITH_PUBLIC_KEY,
    BASE64_PADDED,
};

/* How the key's "n" or "x" is written. Some issuers add a zero byte, or leave one out. */
enum key_number {
    USUAL,
    ZERO_ADDED,
    ZEROS_DROPPED
};

/* `header`, `claims` and `key` are JSON members that replace the usual ones. */
static const struct jwt_case {
    const char *name;
    enum foreign_outcome outcome;
    enum signing signing;
    const char *header, *claims, *key;
    enum key_number key_number;
} cases[] = {
    {"a good token", FOREIGN_VERIFIED, .signing = SIGNED},
    {"no kid", FOREIGN_VERIFIED, .header = "\"kid\": null"},
    {"unknown header members", FOREIGN_VERIFIED, .header = "\"x\": [{}], \"cty\": \"x\""},
    {"b64 without crit", FOREIGN_VERIFIED, .header = "\"b64\": true"},
    {"a fractional exp", FOREIGN_VERIFIED, .claims = "\"exp\": 1000100.5"},
    {"a fractional nbf within the leeway", FOREIGN_VERIFIED, .claims = "\"nbf\": 1000059.5"},
    {"aud as an array", FOREIGN_VERIFIED, .claims = "\"aud\": [\"us\"]"},
    {"text beyond ASCII", FOREIGN_VERIFIED, .claims = "\"name\": \"Zoë ??? >>> 🔑\""},
    {"a key for verifying", FOREIGN_VERIFIED, .key = "\"key_ops\": [\"verify\"]"},
    {"a key with no alg", FOREIGN_VERIFIED, .key = "\"alg\": null"},
    {"a key with no kid", FOREIGN_VERIFIED, .key = "\"kid\": null"},
    {"a key with a zero added", FOREIGN_VERIFIED, .key_number = ZERO_ADDED},
    {"a key with its zeros dropped", FOREIGN_VERIFIED, .key_number = ZEROS_DROPPED},

    {"another signer", FOREIGN_BAD_SIGNATURE, .signing = BY_OTHER_KEY},
    {"altered claims", FOREIGN_BAD_SIGNATURE, .signing = OVER_OTHER_CLAIMS},
    {"a flipped bit", FOREIGN_BAD_SIGNATURE, .signing = BIT_FLIPPED},
    {"an empty signature", FOREIGN_BAD_SIGNATURE, .signing = EMPTY},
    {"a signature of zeros", FOREIGN_BAD_SIGNATURE, .signing = ALL_ZERO},
    {"a short signature", FOREIGN_BAD_SIGNATURE, .signing = TRUNCATED},
    {"a zero after the signature", FOREIGN_BAD_SIGNATURE, .signing = ZERO_APPENDED},
    {"a zero before the signature", FOREIGN_BAD_SIGNATURE, .signing = ZERO_PREPENDED},
    {"a zero before each half", FOREIGN_BAD_SIGNATURE, .signing = HALVES_WIDENED},
    {"another digest", FOREIGN_BAD_SIGNATURE, .signing = OTHER_DIGEST},
    {"the other RSA padding", FOREIGN_BAD_SIGNATURE, .signing = OTHER_PADDING},
    {"a short salt", FOREIGN_BAD_SIGNATURE, .signing = SHORT_SALT},
    {"an HMAC as the signature", FOREIGN_BAD_SIGNATURE, .signing = HMAC_WITH_PUBLIC_KEY},
    {"a key for encrypting", FOREIGN_BAD_SIGNATURE, .key = "\"use\": \"enc\""},
    {"a key for signing only", FOREIGN_BAD_SIGNATURE, .key = "\"key_ops\": [\"sign\"]"},
    {"a key for another alg", FOREIGN_BAD_SIGNATURE, .key = "\"alg\": \"RSA-OAEP\""},
    {"a symmetric key", FOREIGN_BAD_SIGNATURE, .key = "\"kty\": \"oct\""},
    {"a malformed key", FOREIGN_BAD_SIGNATURE, .key = "\"n\": \"AQAB\", \"x\": \"AQAB\""},

    {"an unknown kid", FOREIGN_UNKNOWN_KEY, .header = "\"kid\": \"new\""},
    {"another signer and no kid", FOREIGN_UNKNOWN_KEY, BY_OTHER_KEY, .header = "\"kid\": null"},

    {"alg none", FOREIGN_REFUSED, EMPTY, .header = "\"alg\": \"none\""},
    {"alg HS256", FOREIGN_REFUSED, HMAC_WITH_PUBLIC_KEY, .header = "\"alg\": \"HS256\""},
    {"alg in lower case", FOREIGN_REFUSED, .header = "\"alg\": \"rs256\""},
    {"no alg", FOREIGN_REFUSED, .header = "\"alg\": null"},
    {"crit", FOREIGN_REFUSED, .header = "\"crit\": [\"x\"], \"x\": 1"},
    {"another typ", FOREIGN_REFUSED, .header = "\"typ\": \"at+jwt\""},
    {"padded base64", FOREIGN_REFUSED, .signing = BASE64_PADDED},
    {"another issuer", FOREIGN_REFUSED, .claims = "\"iss\": \"other\""},
    {"a second audience", FOREIGN_REFUSED, .claims = "\"aud\": [\"us\", \"other\"]"},
    {"no exp", FOREIGN_REFUSED, .claims = "\"exp\": null"},
    {"expired", FOREIGN_REFUSED, .claims = "\"exp\": 1000000"},
    {"too long a life", FOREIGN_REFUSED, .claims = "\"exp\": 1000661"},
    {"nbf ahead", FOREIGN_REFUSED, .claims = "\"nbf\": 1000061"},
    {"iat ahead", FOREIGN_REFUSED, .claims = "\"iat\": 1000061"},
};

/* libjwt checks the first two, unless the scheme is PSS or EdDSA. OpenSSL checks the others. */
static const char *const types[] = {NULL, "JWT", "jwt", "example+jwt"};

struct signer {
    const struct jws_algorithm *algorithm;
    EVP_PKEY *key, *other_key;
};

/* The modulus or the x coordinate, for BN_free(). */
static BIGNUM *first_number(const EVP_PKEY *key)
{
    BIGNUM *number = NULL;
    const char *name = EVP_PKEY_is_a(key, "EC") ? OSSL_PKEY_PARAM_EC_PUB_X : OSSL_PKEY_PARAM_RSA_N;
    assert_true(EVP_PKEY_get_bn_param(key, name, &number));
    return number;
}

/* An EC key's x starts with a zero byte, so that there is one to drop. */
static EVP_PKEY *generate_key(const struct jws_algorithm *algorithm)
{
    if (algorithm->scheme == JWS_EDDSA)
        return memory_check(EVP_PKEY_Q_keygen(NULL, NULL, "ED25519"));
    if (!algorithm->curve)
        return memory_check(EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)2048));
    for (;;) {
        EVP_PKEY *key = memory_check(EVP_PKEY_Q_keygen(NULL, NULL, "EC", algorithm->curve));
        BIGNUM *x = first_number(key);
        bool starts_with_zero = BN_num_bytes(x) < (EVP_PKEY_get_bits(key) + 7) / 8;
        BN_free(x);
        if (starts_with_zero)
            return key;
        EVP_PKEY_free(key);
    }
}

static void set_bytes(struct arena *arena, json_t *jwk, const char *member,
                      const unsigned char *bytes, size_t length)
{
    json_object_set_new(
        jwk, member,
        json_string(base64url_text(arena, (struct slice){(const char *)bytes, length})));
}

static json_t *public_jwk(struct arena *arena, const struct signer *signer,
                          enum key_number spelling)
{
    const struct jws_algorithm *algorithm = signer->algorithm;
    json_t *jwk = arena_json(arena, json_pack("{ss ss ss* ss*}", "kty", algorithm->key_type, "alg",
                                              algorithm->name, "crv", algorithm->curve, "e",
                                              algorithm->curve ? NULL : "AQAB"));
    unsigned char bytes[SIGNATURE_BYTES_MAX];
    size_t size = sizeof bytes;
    if (algorithm->curve)
        assert_true(EVP_PKEY_get_octet_string_param(signer->key, OSSL_PKEY_PARAM_PUB_KEY, bytes,
                                                    size, &size));
    if (algorithm->scheme == JWS_EDDSA) {
        set_bytes(arena, jwk, "x", bytes, size);
        return jwk;
    }
    if (algorithm->curve)
        set_bytes(arena, jwk, "y", bytes + 1 + size / 2, size / 2);
    BIGNUM *number = first_number(signer->key);
    int length = spelling == ZEROS_DROPPED
                     ? BN_num_bytes(number)
                     : (EVP_PKEY_get_bits(signer->key) + 7) / 8 + (spelling == ZERO_ADDED);
    assert_int_equal(BN_bn2binpad(number, bytes, length), length);
    BN_free(number);
    set_bytes(arena, jwk, algorithm->curve ? "x" : "n", bytes, (size_t)length);
    return jwk;
}

/* A null removes the member. */
static json_t *with_members(struct arena *arena, json_t *object, const char *members)
{
    const char *text = arena_format(arena, "{%s}", members ? members : "");
    json_t *changes = arena_json(arena, json_loads(text, 0, NULL));
    const char *name;
    json_t *value;
    assert_non_null(changes);
    json_object_foreach (changes, name, value) {
        if (json_is_null(value))
            json_object_del(object, name);
        else
            json_object_set(object, name, value);
    }
    return object;
}

static const char *encode(struct arena *arena, json_t *object, const char *members)
{
    char *text = json_dumps(with_members(arena, arena_json(arena, object), members), JSON_COMPACT);
    const char *encoded = base64url_text(arena, slice_of(text));
    free(text);
    return encoded;
}

static size_t sign(const struct signer *signer, enum signing signing, const char *input,
                   unsigned char *out)
{
    EVP_PKEY *key = signing == BY_OTHER_KEY ? signer->other_key : signer->key;
    const char *digest = signing == OTHER_DIGEST ? "SHA224" : signer->algorithm->digest;
    size_t length = SIGNATURE_BYTES_MAX;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *options = NULL;
    assert_true(EVP_DigestSignInit_ex(context, &options, digest, NULL, NULL, key, NULL));
    if (signing == SHORT_SALT ||
        (signer->algorithm->scheme == JWS_PSS) != (signing == OTHER_PADDING)) {
        int salt = signing == SHORT_SALT ? 8 : RSA_PSS_SALTLEN_DIGEST;
        assert_int_equal(EVP_PKEY_CTX_set_rsa_padding(options, RSA_PKCS1_PSS_PADDING), 1);
        assert_int_equal(EVP_PKEY_CTX_set_rsa_pss_saltlen(options, salt), 1);
    }
    assert_true(EVP_DigestSign(context, out, &length, (const unsigned char *)input, strlen(input)));
    EVP_MD_CTX_free(context);
    if (!EVP_PKEY_is_a(key, "EC"))
        return length;
    const unsigned char *der = out;
    int half = (EVP_PKEY_get_bits(key) + 7) / 8;
    ECDSA_SIG *numbers = d2i_ECDSA_SIG(NULL, &der, (long)length);
    BN_bn2binpad(ECDSA_SIG_get0_r(numbers), out, half);
    BN_bn2binpad(ECDSA_SIG_get0_s(numbers), out + half, half);
    ECDSA_SIG_free(numbers);
    return 2 * (size_t)half;
}

static size_t hmac_with_public_key(EVP_PKEY *key, const char *input, unsigned char *out)
{
    BIO *memory = BIO_new(BIO_s_mem());
    char *pem = NULL;
    unsigned length = 0;
    assert_true(PEM_write_bio_PUBKEY(memory, key));
    int pem_length = (int)BIO_get_mem_data(memory, &pem);
    HMAC(EVP_sha256(), pem, pem_length, (const unsigned char *)input, strlen(input), out, &length);
    BIO_free(memory);
    return length;
}

static size_t insert_zero(unsigned char *bytes, size_t length, size_t at)
{
    memmove(bytes + at + 1, bytes + at, length - at);
    bytes[at] = 0;
    return length + 1;
}

static const char *signature_of(struct arena *arena, const struct signer *signer,
                                enum signing signing, const char *input)
{
    unsigned char bytes[SIGNATURE_BYTES_MAX + 2];
    size_t length = sign(signer, signing, signing == OVER_OTHER_CLAIMS ? "e30.e30" : input, bytes);
    if (signing == BIT_FLIPPED)
        bytes[length - 1] ^= 1;
    else if (signing == EMPTY)
        length = 0;
    else if (signing == ALL_ZERO)
        memset(bytes, 0, length);
    else if (signing == TRUNCATED)
        length--;
    else if (signing == ZERO_APPENDED)
        length = insert_zero(bytes, length, length);
    else if (signing == ZERO_PREPENDED)
        length = insert_zero(bytes, length, 0);
    else if (signing == HALVES_WIDENED)
        length = insert_zero(bytes, insert_zero(bytes, length, length / 2), 0);
    else if (signing == HMAC_WITH_PUBLIC_KEY)
        length = hmac_with_public_key(signer->key, input, bytes);
    return arena_format(arena, "%s%s",
                        base64url_text(arena, (struct slice){(const char *)bytes, length}),
                        signing == BASE64_PADDED ? "==" : "");
}

static enum foreign_outcome outcome_of(struct arena *arena, const struct signer *signer,
                                       const struct jwt_case *test, const char *type)
{
    json_t *header =
        json_pack("{ss ss ss*}", "alg", signer->algorithm->name, "kid", "k", "typ", type);
    json_t *claims = json_pack("{ss ss si}", "iss", "them", "aud", "us", "exp", NOW + 100);
    const char *input = arena_format(arena, "%s.%s", encode(arena, header, test->header),
                                     encode(arena, claims, test->claims));
    const char *text =
        arena_format(arena, "%s.%s", input, signature_of(arena, signer, test->signing, input));
    json_t *jwk =
        with_members(arena, public_jwk(arena, signer, test->key_number), "\"kid\": \"k\"");
    json_t *keys =
        arena_json(arena, json_pack("{s[O]}", "keys", with_members(arena, jwk, test->key)));

    const char *audience = "us";
    struct foreign_expectation expected = {"them", {&audience, 1}, "example+jwt", NOW, 600, false};
    struct foreign_jwt jwt;
    if (!foreign_jwt_parse(arena, text, &jwt))
        return FOREIGN_REFUSED;
    return foreign_jwt_verify(arena, &jwt, keys, &expected).outcome;
}

static bool applies(const struct jwt_case *test, enum jws_scheme scheme)
{
    if (test->signing == OTHER_PADDING || test->signing == SHORT_SALT)
        return scheme == JWS_PKCS1 || scheme == JWS_PSS;
    return scheme != JWS_EDDSA || (test->signing != OTHER_DIGEST && test->key_number == USUAL);
}

static size_t count_wrong_verdicts(const struct signer *signer)
{
    size_t wrong = 0;
    for (const struct jwt_case *test = cases; test < cases + COUNT_OF(cases); test++) {
        for (size_t i = 0; i < COUNT_OF(types) && applies(test, signer->algorithm->scheme); i++) {
            struct arena arena = {0};
            enum foreign_outcome outcome = outcome_of(&arena, signer, test, types[i]);
            arena_free(&arena);
            if (outcome == test->outcome)
                continue;
            print_error("%s (%s, typ %s): outcome %d instead of %d\n", test->name,
                        signer->algorithm->name, types[i] ? types[i] : "absent", outcome,
                        test->outcome);
            wrong++;
        }
    }
    return wrong;
}

static void libjwt_and_openssl_give_the_same_verdict_on_every_case(void **state)
{
    (void)state;
    size_t wrong = 0;
    const struct jws_algorithm *algorithm;
    assert_non_null(jws_algorithm_at(0));
    /* RSA keys are slow to make, so one pair serves all of their algorithms. */
    const struct jws_algorithm *rs256 = jws_algorithm_named("RS256");
    EVP_PKEY *rsa[] = {generate_key(rs256), generate_key(rs256)};
    for (size_t i = 0; (algorithm = jws_algorithm_at(i)); i++) {
        if (!algorithm->curve) {
            wrong += count_wrong_verdicts(&(struct signer){algorithm, rsa[0], rsa[1]});
            continue;
        }
        struct signer signer = {algorithm, generate_key(algorithm), generate_key(algorithm)};
        wrong += count_wrong_verdicts(&signer);
        EVP_PKEY_free(signer.key);
        EVP_PKEY_free(signer.other_key);
    }
    EVP_PKEY_free(rsa[0]);
    EVP_PKEY_free(rsa[1]);
    assert_int_equal(wrong, 0);
}

static void a_key_verifies_no_algorithm_of_another_key_type(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {{"RS256", "\"alg\": \"ES256\""},
                                           {"ES256", "\"alg\": \"RS256\""},
                                           {"ES256", "\"alg\": \"ES384\""},
                                           {"ES256", "\"alg\": \"EdDSA\""},
                                           {"EdDSA", "\"alg\": \"PS256\""}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct arena arena = {0};
        const struct jws_algorithm *algorithm = jws_algorithm_named(pairs[i][0]);
        struct signer signer = {algorithm, generate_key(algorithm), NULL};
        struct jwt_case test = {.header = pairs[i][1], .key = "\"alg\": null"};
        for (size_t j = 0; j < COUNT_OF(types); j++)
            assert_int_equal(outcome_of(&arena, &signer, &test, types[j]), FOREIGN_BAD_SIGNATURE);
        EVP_PKEY_free(signer.key);
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libjwt_and_openssl_give_the_same_verdict_on_every_case),
        cmocka_unit_test(a_key_verifies_no_algorithm_of_another_key_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
