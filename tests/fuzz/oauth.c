/* What an OAuth client sends: redirect and resource URIs, its metadata, JWTs and sealed values. */
#include "authz/client/client_metadata.h"
#include "authz/client/redirect_uri.h"
#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/crypto/dpop_proof.h"
#include "core/crypto/jwk.h"
#include "core/crypto/seal.h"
#include "core/crypto/signature.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define NOW 1800000000
#define LONGEST_LIFE 600
#define LEEWAY 60

/* An http or https URI, cut where a browser cuts it. */
struct uri_parts {
    struct slice host;
    const char *rest;
};

static struct uri_parts split_uri(const char *uri)
{
    const char *start = strchr(uri, ':') + 1;
    start += strspn(start, "/\\");
    size_t length = strcspn(start, "/\\?#");
    REQUIRE(!memchr(start, '@', length));
    size_t host = *start == '[' ? strcspn(start, "]") + 1 : strcspn(start, ":/\\?#");
    return (struct uri_parts){{start, host}, start + length + (start[length] == '/')};
}

/* An address has many spellings, and libcurl gives us the usual one. */
static bool is_spelling_of(struct slice written, const char *host)
{
    struct address address;
    return slice_is_caseless(written, host) || address_parse(slice_of(host), &address);
}

static void check_redirect(struct arena *arena, const char *uri)
{
    struct redirect_target target = redirect_uri_inspect(arena, uri);
    bool usable = target.kind != REDIRECT_UNUSABLE;
    REQUIRE(usable == redirect_uri_is_registered(arena, (struct strings){&uri, 1}, uri));
    REQUIRE(usable ? target.host != NULL : target.problem != NULL);
    if (!usable)
        return;
    REQUIRE(!strpbrk(uri, " \t\r\n\\#\"<>") && strncasecmp(uri, "javascript:", 11) != 0);
    bool https = strncasecmp(uri, "https:", 6) == 0;
    bool web = https || strncasecmp(uri, "http:", 5) == 0;
    REQUIRE(web == (target.kind != REDIRECT_PRIVATE_USE));
    REQUIRE(!web || is_spelling_of(split_uri(uri).host, target.host));
    REQUIRE(target.kind != REDIRECT_HTTPS || (https && !url_host_is_loopback(target.host)));
}

static void check_resource(const char *uri)
{
    const struct service service = {.url = "https://postern.test/notes/mcp"};
    const struct policy policy = {.services = &service, .service_count = 1};
    if (!policy_service_for_resource(&policy, uri))
        return;
    struct uri_parts parts = split_uri(uri);
    struct slice path = {parts.rest, strcspn(parts.rest, "?")};
    REQUIRE(strncasecmp(uri, "https://", 8) == 0 && !strchr(uri, '#'));
    REQUIRE(slice_is_caseless(parts.host, "postern.test"));
    REQUIRE(slice_is(path, "notes/mcp") || slice_is(path, "notes/mcp/"));
}

/* Parts: a registered URI, and a requested one. */
void fuzz_redirect(struct arena *arena, struct slice input)
{
    const char *registered = fuzz_text(arena, &input);
    const char *requested = fuzz_text(arena, &input);
    check_redirect(arena, requested);
    check_resource(requested);
    struct redirect_target known = redirect_uri_inspect(arena, registered);
    if (known.kind == REDIRECT_UNUSABLE || text_equal(registered, requested) ||
        !redirect_uri_is_registered(arena, (struct strings){&registered, 1}, requested))
        return;
    REQUIRE(known.kind == REDIRECT_LOOPBACK && strncasecmp(requested, "http://", 7) == 0);
    REQUIRE(is_spelling_of(split_uri(requested).host, known.host));
    REQUIRE(text_equal(split_uri(requested).rest, split_uri(registered).rest));
}

static void check_accepted(struct arena *arena, const json_t *effective, enum client_kind kind)
{
    struct strings uris = client_metadata_list(arena, effective, "redirect_uris");
    for (size_t i = 0; i < uris.count; i++)
        REQUIRE(redirect_uri_inspect(arena, uris.items[i]).kind != REDIRECT_UNUSABLE);
    struct strings grants = client_metadata_list(arena, effective, "grant_types");
    REQUIRE(!strings_contain(grants, "client_credentials"));
    REQUIRE(kind == CLIENT_PREREGISTERED ||
            (uris.count > 0) == strings_contain(grants, "authorization_code"));
    REQUIRE(kind != CLIENT_CIMD || !client_metadata_needs_secret(effective));

    const json_t *keys = json_object_get(json_object_get(effective, "jwks"), "keys");
    for (size_t i = 0; i < json_array_size(keys); i++)
        REQUIRE(!json_object_get(json_array_get(keys, i), "d"));
    const char *keys_uri = json_member_text(effective, "jwks_uri");
    REQUIRE(!keys_uri || strncasecmp(keys_uri, "https://", 8) == 0);

    struct stored_client client;
    client_metadata_store(arena, effective, &client);
    REQUIRE(strlen(client.metadata) <= 16384);
    uint32_t character;
    for (struct slice rest = slice_of(client.name); rest.length;)
        REQUIRE(utf8_next(&rest, &character) && !text_character_is_hidden(character));
}

void fuzz_metadata(struct arena *arena, struct slice input)
{
    const json_t *given = arena_json(arena, json_loadb(input.data, input.length, 0, NULL));
    for (enum client_kind kind = 0; json_is_object(given) && kind <= CLIENT_PREREGISTERED; kind++) {
        json_t *effective = NULL;
        json_t *again = NULL;
        struct oauth_error error = client_metadata_accept(arena, given, kind, &effective);
        REQUIRE(!error.code || (error.description && error.status == 400));
        if (error.code)
            continue;
        check_accepted(arena, effective, kind);
        /* RFC 7592 §2.2: a client sends back what it was given. */
        if (kind == CLIENT_DYNAMIC)
            REQUIRE(!client_metadata_accept(arena, effective, kind, &again).code &&
                    json_equal(effective, again));
    }
}

/* Whatever verifies must have every property that a verifier checks. */
static bool verifies(struct arena *arena, const char *text, const json_t *keys)
{
    static const char *const audience = "us";
    const struct foreign_expectation expected = {"them", {&audience, 1}, "ours+jwt",
                                                 NOW,    LONGEST_LIFE,   false};
    struct foreign_jwt jwt;
    if (!foreign_jwt_parse(arena, text, &jwt))
        return false;
    struct foreign_verdict verdict = foreign_jwt_verify(arena, &jwt, keys, &expected);
    REQUIRE((verdict.outcome == FOREIGN_VERIFIED) == !verdict.problem);
    if (verdict.problem)
        return false;
    const json_t *named = json_object_get(jwt.claims, "aud");
    for (size_t i = 0; i == 0 || i < json_array_size(named); i++)
        REQUIRE(text_equal(
            json_string_value(json_is_array(named) ? json_array_get(named, i) : named), audience));
    REQUIRE(text_equal(json_string_value(json_object_get(jwt.header, "alg")), "ES256"));
    REQUIRE(!json_object_get(jwt.header, "crit"));
    REQUIRE(text_equal(foreign_jwt_text(&jwt, "iss"), "them"));
    REQUIRE(verdict.expires_at > NOW && verdict.expires_at <= NOW + LONGEST_LIFE + LEEWAY);
    REQUIRE(json_number_value(json_object_get(jwt.claims, "nbf")) <= NOW + LEEWAY);
    return true;
}

static const char *join(struct arena *arena, struct slice header, struct slice claims)
{
    return arena_format(arena, "%s.%s", base64url_text(arena, header),
                        base64url_text(arena, claims));
}

static const char *sign(struct arena *arena, EVP_PKEY *key, const char *signed_part)
{
    struct buffer *token = fuzz_buffer(arena);
    buffer_append_text(token, signed_part);
    EVP_PKEY_CTX *signer = signature_prepare(key);
    REQUIRE(signer && signature_append(signer, token));
    EVP_PKEY_CTX_free(signer);
    return buffer_text(token);
}

/* Parts: a header and claims, which get a valid signature, then a forged signature or key set. */
void fuzz_jwt(struct arena *arena, struct slice input)
{
    static EVP_PKEY *key;
    static json_t *keys;
    if (!key) {
        key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
        keys = json_pack("{s[O]}", "keys", jwk_export(arena, key));
        const char *good = "{\"iss\":\"them\",\"aud\":\"us\",\"exp\":1800000001}";
        const char *text = join(arena, SLICE("{\"alg\":\"ES256\"}"), slice_of(good));
        REQUIRE(verifies(arena, sign(arena, key, text), keys));
    }
    REQUIRE(!verifies(arena, arena_text(arena, input), keys));
    struct slice header = fuzz_part(arena, &input);
    const char *signed_part = join(arena, header, fuzz_part(arena, &input));
    struct slice forged = fuzz_part(arena, &input);
    const char *genuine = sign(arena, key, signed_part);
    const char *forgery = arena_format(arena, "%s.%s", signed_part, base64url_text(arena, forged));
    (void)verifies(arena, genuine, keys);
    REQUIRE(!verifies(arena, forgery, keys));
    REQUIRE(!verifies(arena, genuine,
                      arena_json(arena, json_loadb(forged.data, forged.length, 0, NULL))));
}

/* Whatever holds must be recent, for this request, and of the key that signed it. */
static bool proof_holds(struct arena *arena, const char *text, const char *jkt)
{
    static const char *const origin = "https://postern.test";
    const struct dpop_expectation expected = {"POST", {&origin, 1}, "/token", NULL, NOW};
    struct dpop_proof proof;
    if (dpop_proof_read(arena, text, &expected, &proof) || dpop_proof_verify(arena, &proof))
        return false;
    const char *target = foreign_jwt_text(&proof.jwt, "htu");
    REQUIRE(text_equal(proof.jkt, jkt));
    REQUIRE(text_equal(json_member_text(proof.jwt.header, "typ"), "dpop+jwt"));
    REQUIRE(text_equal(json_member_text(proof.jwt.header, "alg"), "ES256"));
    REQUIRE(text_equal(foreign_jwt_text(&proof.jwt, "htm"), "POST"));
    REQUIRE(strncasecmp(target, "https://", 8) == 0);
    REQUIRE(slice_is_caseless(split_uri(target).host, "postern.test"));
    REQUIRE(proof.expires_at > NOW && proof.expires_at <= NOW + DPOP_PROOF_SECONDS + LEEWAY);
    return true;
}

static const char *join_with_key(struct arena *arena, const char *header, struct slice claims,
                                 const char *jwk)
{
    const char *mark = strstr(header, "$K");
    if (mark)
        header = arena_format(arena, "%.*s%s%s", (int)(mark - header), header, jwk, mark + 2);
    return join(arena, slice_of(header), claims);
}

/* Parts: a header, in which $K is the signer's JWK, and claims. Then a forged ES256 signature. */
void fuzz_dpop(struct arena *arena, struct slice input)
{
    static EVP_PKEY *key;
    static const char *jwk;
    static const char *jkt;
    if (!key) {
        key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
        const json_t *exported = jwk_export(arena, key);
        jwk = memory_check(json_dumps(exported, JSON_COMPACT));
        jkt = memory_check(strdup(json_member_text(exported, "kid")));
        const char *header = "{\"typ\":\"dpop+jwt\",\"alg\":\"ES256\",\"jwk\":$K}";
        const char *good = "{\"jti\":\"1\",\"htm\":\"POST\",\"iat\":1800000000,"
                           "\"htu\":\"https://postern.test/token\"}";
        const char *text = join_with_key(arena, header, slice_of(good), jwk);
        REQUIRE(proof_holds(arena, sign(arena, key, text), jkt));
    }
    REQUIRE(!proof_holds(arena, arena_text(arena, input), jkt));
    const char *header = fuzz_text(arena, &input);
    const char *signed_part = join_with_key(arena, header, fuzz_part(arena, &input), jwk);
    const char *forged = base64url_text(arena, fuzz_part(arena, &input));
    if (proof_holds(arena, sign(arena, key, signed_part), jkt))
        REQUIRE(!proof_holds(arena, arena_format(arena, "%s.%s", signed_part, forged), jkt));
}

static void check_encodings(struct arena *arena, struct slice bytes)
{
    struct buffer *decoded = fuzz_buffer(arena);
    struct buffer *encoded = fuzz_buffer(arena);
    if (base64url_decode(decoded, bytes))
        REQUIRE(slice_is(bytes, base64url_text(arena, buffer_slice(decoded))));
    buffer_clear(decoded);
    base64_encode(encoded, bytes);
    REQUIRE(base64_decode(decoded, buffer_slice(encoded)));
    REQUIRE(slice_equal(buffer_slice(decoded), bytes));
}

/* Parts: a payload, its binding, and bytes that stand in for either or alter the sealed text. */
void fuzz_seal(struct arena *arena, struct slice input)
{
    static struct sealer *sealer;
    struct error error;
    if (!sealer)
        sealer = sealer_open(fuzz_directory(), &error);
    REQUIRE(sealer != NULL);
    struct slice payload = fuzz_part(arena, &input);
    struct slice binding = fuzz_part(arena, &input);
    struct slice other = fuzz_part(arena, &input);
    check_encodings(arena, other);

    struct slice sealed = slice_of(seal(sealer, arena, "one", binding, payload));
    struct slice opened = unseal(sealer, arena, "one", binding, sealed);
    REQUIRE(opened.data && slice_equal(opened, payload));
    REQUIRE(!unseal(sealer, arena, "on", binding, sealed).data);
    /* The fuzzer learns valid seals by watching our comparisons. Only a valid one may open. */
    opened = unseal(sealer, arena, "one", binding, other);
    REQUIRE(!opened.data || slice_is(other, seal(sealer, arena, "one", binding, opened)));
    REQUIRE(!unseal(sealer, arena, "one", other, sealed).data == !slice_equal(other, binding));
    if (other.length < 2)
        return;
    size_t at = (uint8_t)other.data[0] % (sealed.length + 1);
    struct buffer *altered = fuzz_buffer(arena);
    buffer_append(altered, slice_first(sealed, at));
    buffer_append(altered, slice_after(other, 2));
    buffer_append(altered, slice_after(sealed, at + (uint8_t)other.data[1] % 4U));
    REQUIRE(!unseal(sealer, arena, "one", binding, buffer_slice(altered)).data ==
            !slice_equal(buffer_slice(altered), sealed));
}
