#include "tests/unit/support.h"

#include "authz/authorize/authorization.h"

#include <string.h>

static void a_pending_request_expires(void **state)
{
    (void)state;
    char *directory = support_directory();
    struct error error;
    struct arena arena = {0};
    struct clock clock = {0};
    struct sealer *sealer = sealer_open(directory, &error);
    assert_non_null(sealer);
    struct page_request page = {.authz = &(struct authz){.sealer = sealer, .clock = &clock},
                                .arena = &arena};
    struct authorization authorization = {
        .client.id = "client",
        .redirect_uri = "https://app.example/callback",
        .challenge = "challenge",
        .expires_at = clock_seconds(&clock) + 60,
    };
    struct form_field field = {"pending", authorization_seal(&page, &authorization)};
    page.form = (struct form){&field, 1};

    clock.offset_ms = 60000;
    struct oauth_error refusal = authorization_unseal(&page, &authorization);
    assert_string_equal(refusal.code, "invalid_request");
    assert_non_null(strstr(refusal.description, "waited too long"));
    assert_null(authorization.redirect_uri);

    arena_free(&arena);
    sealer_close(sealer);
    support_remove_directory(directory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_pending_request_expires)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
