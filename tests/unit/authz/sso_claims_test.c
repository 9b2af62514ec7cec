/* What depends on the issuer being Google, which no provider on loopback can be. */
#include "authz/sso/claims.h"
#include "tests/unit/support.h"

static bool admits(const char *issuer, enum sso_rule_kind kind, const char *value,
                   const char *hosted_domain)
{
    struct arena arena = {0};
    struct sso_settings sso = {.groups_claim = "groups",
                               .allow = {&(struct sso_rule){kind, value}, 1}};
    json_t *token = json_pack("{ss ss sb ss*}", "sub", "1", "email", "ada@example.com",
                              "email_verified", true, "hd", hosted_domain);
    struct claims claims = {issuer, arena_json(&arena, token), NULL};
    struct sso_person person = claims_person(&arena, &sso, &claims);
    bool admitted = sso_allows(&sso, &person);
    arena_free(&arena);
    return admitted;
}

static void a_private_google_account_belongs_to_no_domain(void **state)
{
    (void)state;
    assert_false(admits(CLAIMS_GOOGLE, SSO_RULE_DOMAIN, "example.com", NULL));
    assert_true(admits(CLAIMS_GOOGLE, SSO_RULE_DOMAIN, "example.com", "example.com"));
    assert_true(admits(CLAIMS_GOOGLE, SSO_RULE_EMAIL, "ada@example.com", NULL));
    assert_true(admits("https://id.example.com", SSO_RULE_DOMAIN, "example.com", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_private_google_account_belongs_to_no_domain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
