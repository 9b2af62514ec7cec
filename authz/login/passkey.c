#include "authz/login/passkey.h"

#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/crypto/random.h"
#include "web/page.h"

#include <inttypes.h>

#define CHALLENGE_PURPOSE "passkey challenge"
#define CHALLENGE_MS 900000
#define PROMPT_MS 300000

#define EXPIRED "the page had expired"

/* COSE algorithm identifiers. */
#define ES256 (-7)
#define EDDSA (-8)
#define RS256 (-257)

struct relying_party passkey_party(const struct page_request *page)
{
    struct url url = page->request->policy->public_url;
    url.host = webauthn_rp_id(url.host);
    return (struct relying_party){url.host, url.host ? url_origin(page->arena, &url) : NULL};
}

bool passkey_works_here(const struct page_request *page)
{
    return text_equal(page->request->base_url, passkey_party(page).origin);
}

static const char *encode(const struct page_request *page, const char *text)
{
    return base64url_text(page->arena, slice_of(text));
}

/* Empty if `text` is NULL or is not base64url. */
static struct slice decode(const struct page_request *page, const char *text)
{
    struct buffer bytes = {0};
    bool is_valid = base64url_decode(&bytes, slice_of(text));
    struct slice decoded = arena_slice(page->arena, is_valid ? buffer_slice(&bytes) : SLICE(""));
    buffer_free(&bytes);
    return decoded;
}

static const char *new_challenge(const struct page_request *page)
{
    const char *payload =
        arena_format(page->arena, "%" PRId64 " %s", clock_milliseconds(page->authz->clock),
                     random_id(page->arena, ""));
    struct slice csrf = slice_of(json_member_text(page->values, "csrf"));
    return encode(
        page, seal(page->authz->sealer, page->arena, CHALLENGE_PURPOSE, csrf, slice_of(payload)));
}

/* When the challenge was issued. 0 unless that was recently, and for this form. */
static int64_t challenge_time(const struct page_request *page, const char *challenge)
{
    struct slice csrf = slice_of(form_value(&page->form, "csrf"));
    struct slice payload =
        unseal(page->authz->sealer, page->arena, CHALLENGE_PURPOSE, csrf, decode(page, challenge));
    struct slice time;
    int64_t at_ms = 0;
    if (!slice_next(&payload, ' ', &time) || !slice_to_integer(time, &at_ms))
        return 0;
    return imaxabs(clock_milliseconds(page->authz->clock) - at_ms) < CHALLENGE_MS ? at_ms : 0;
}

static json_t *descriptors(const struct page_request *page, const struct factor *held)
{
    const char *rp_id = passkey_party(page).id;
    json_t *list = arena_json(page->arena, memory_check(json_array()));
    for (; held; held = held->next)
        if (text_equal(held->rp_id, rp_id))
            json_array_append_new(
                list, json_pack("{ss ss}", "type", "public-key", "id", held->credential_id));
    return list;
}

/* Takes over `options`. */
static void offer(struct page_request *page, json_t *options)
{
    page_set_text(memory_check(options), "challenge", new_challenge(page));
    page_set_number(options, "timeout", PROMPT_MS);
    page_set_text(page->values, "passkey", json_text(page->arena, options, JSON_COMPACT));
    json_decref(options);
}

void passkey_offer_creation(struct page_request *page, const struct user *user,
                            const struct factor *held)
{
    static const int algorithms[] = {ES256, EDDSA, RS256};
    if (!passkey_works_here(page))
        return;
    const char *rp_id = passkey_party(page).id;
    json_t *options =
        memory_check(json_pack("{s{ss ss} ss sO}", "rp", "id", rp_id, "name", rp_id, "attestation",
                               "none", "excludeCredentials", descriptors(page, held)));
    json_object_set_new(options, "user",
                        json_pack("{ss ss ss}", "id", encode(page, user->id), "name", user->name,
                                  "displayName", user->name));
    json_object_set_new(
        options, "authenticatorSelection",
        json_pack("{ss ss}", "residentKey", "preferred", "userVerification", "preferred"));
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        json_t *parameters = page_add_item(options, "pubKeyCredParams");
        page_set_text(parameters, "type", "public-key");
        page_set_number(parameters, "alg", algorithms[i]);
    }
    offer(page, options);
}

void passkey_offer_assertion(struct page_request *page, const struct factor *held)
{
    json_t *allowed = descriptors(page, held);
    if (passkey_works_here(page) && (!held || json_array_size(allowed) > 0))
        offer(page, json_pack("{ss sO ss}", "rpId", passkey_party(page).id, "allowCredentials",
                              allowed, "userVerification", held ? "preferred" : "required"));
}

void passkey_send_page(struct page_request *page, unsigned status, const char *template_name)
{
    const char *script = json_object_get(page->values, "passkey") ? "passkey.js" : NULL;
    page_send_with_script(page->response, status, template_name, page->values, script);
}

static struct webauthn_response read_response(const struct page_request *page,
                                              const char *public_key)
{
    return (struct webauthn_response){
        .client_data = decode(page, form_value(&page->form, "client_data")),
        .authenticator_data = decode(page, form_value(&page->form, "authenticator_data")),
        .public_key = decode(page, public_key),
        .signature = decode(page, form_value(&page->form, "signature")),
    };
}

const char *passkey_read_creation(struct page_request *page, struct factor *passkey)
{
    struct relying_party party = passkey_party(page);
    if (!party.id)
        return "this server has no host name";
    const char *public_key = form_value(&page->form, "public_key");
    struct webauthn_response response = read_response(page, public_key);
    struct webauthn_facts facts;
    const char *problem = webauthn_check_registration(page->arena, &party, &response, &facts);
    if (problem)
        return problem;
    if (!challenge_time(page, facts.challenge))
        return EXPIRED;
    *passkey = (struct factor){
        .kind = FACTOR_PASSKEY,
        .key = public_key,
        .counter = facts.counter,
        .credential_id = base64url_text(page->arena, facts.credential_id),
        .rp_id = party.id,
        .verifies_user = facts.verified_user,
    };
    return NULL;
}

enum store_result passkey_find(struct page_request *page, struct factor *passkey)
{
    const char *id = form_value(&page->form, "credential_id");
    enum store_result result = store_find_passkey(page->authz->store, page->arena, id, passkey);
    if (result == STORE_OK && !text_equal(passkey->rp_id, passkey_party(page).id))
        return STORE_NOT_FOUND;
    return result;
}

const char *passkey_read_assertion(struct page_request *page, const struct factor *passkey,
                                   bool is_alone, struct factor_proof *proof)
{
    struct relying_party party = passkey_party(page);
    struct webauthn_response response = read_response(page, passkey->key);
    struct webauthn_facts facts;
    const char *problem = webauthn_check_assertion(page->arena, &party, &response, &facts);
    if (problem)
        return problem;
    int64_t challenge_at_ms = challenge_time(page, facts.challenge);
    if (!challenge_at_ms)
        return EXPIRED;
    const char *handle = form_value(&page->form, "user_handle");
    if ((handle || is_alone) && !text_equal(handle, encode(page, passkey->user_id)))
        return "it names another account";
    /* Whoever finds a security key that has no PIN could give it one. */
    if (is_alone && !(facts.verified_user && passkey->verifies_user))
        return "it works alone only with a PIN or biometrics; give your password first";
    *proof = (struct factor_proof){
        .kind = PROOF_PASSKEY,
        .factor_id = passkey->id,
        .counter = facts.counter,
        .challenge_at_ms = challenge_at_ms,
        .verified_user = facts.verified_user,
    };
    return NULL;
}
