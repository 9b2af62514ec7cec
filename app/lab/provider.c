#include "app/lab/provider.h"

#include "core/base/file.h"
#include "core/base/json.h"
#include "core/crypto/random.h"

#define TOKEN_SECONDS 3600

void provider_configure(struct lab *lab, struct policy *policy)
{
    static const struct sso_rule person = {SSO_RULE_SUBJECT, FIXTURE_USER};
    lab->fixtures.provider_keys = arena_json(&policy->arena, json_object());
    policy->sso = (struct sso_settings){
        .issuer = PROVIDER_ISSUER,
        .problem = "the lab's provider signs nobody in",
        .groups_claim = "groups",
        .id_jag = true,
        .id_jag_keys = lab->fixtures.provider_keys,
        .allow = {&person, 1},
        .admins = {&person, !lab->serves_notes_only},
    };
}

bool provider_open(struct lab *lab, const struct log *log, struct error *error)
{
    const char *directory = arena_format(&lab->arena, "%s/provider", lab->directory);
    if (!file_make_private_directory(directory, error) ||
        !(lab->provider_keyring = keyring_open(directory, &lab->clock, log, error)))
        return false;
    struct public_keys keys = keyring_public_keys(lab->provider_keyring, &lab->arena);
    json_object_set_new(lab->fixtures.provider_keys, "keys",
                        json_pack("[o]", json_deep_copy(keys.items[0].jwk)));
    return true;
}

const char *provider_sign(struct lab *lab, struct arena *arena, const char *type, json_t *claims)
{
    json_int_t now = clock_seconds(&lab->clock);
    json_t *usual = json_pack("{ss ss ss sI sI}", "iss", PROVIDER_ISSUER, "sub", FIXTURE_USER,
                              "jti", random_id(arena, ""), "iat", now, "exp", now + TOKEN_SECONDS);
    json_object_update_missing(arena_json(arena, claims), arena_json(arena, usual));
    const char *text = json_text(arena, claims, JSON_COMPACT);
    return keyring_sign(lab->provider_keyring, arena, type, slice_of(text)).text;
}

/* The members for the provider are named as in the official conformance suite. */
void provider_renew_credentials(struct lab *lab)
{
    struct arena arena = {0};
    const char *issuer = lab->policy->issuer;
    json_int_t tomorrow = clock_seconds(&lab->clock) + 86400;
    const char *id_token = provider_sign(lab, &arena, "JWT", json_pack("{ss}", "aud", "lab-app"));
    const char *assertion = provider_sign(
        lab, &arena, "JWT",
        json_pack("{ss s[s] sI}", "sub", PROVIDER_WORKLOAD, "aud", issuer, "exp", tomorrow));
    json_object_update_new(lab->fixtures.credentials[CREDENTIALS_ENTERPRISE],
                           json_pack("{ss ss+ ss ss?}", "idp_issuer", PROVIDER_ISSUER,
                                     "idp_token_endpoint", issuer, PROVIDER_TOKEN_PATH,
                                     "idp_client_id", "lab-app", "idp_id_token", id_token));
    json_object_set_new(lab->fixtures.credentials[CREDENTIALS_WORKLOAD], "assertion",
                        json_string(assertion));
    arena_free(&arena);
}
