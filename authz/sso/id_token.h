/* ID token validation: OpenID Connect Core §3.1.3.7. */
#pragma once

#include "authz/sso/provider.h"

/* What this sign-in asked of the provider. */
struct id_token_expectation {
    const char *nonce;
    int64_t signed_in_after_ms; /* that auth_time must follow, if it is sent */
};

struct id_token {
    const json_t *claims;
    int64_t authenticated_at_ms; /* 0 if the provider does not say */
};

/* Returns NULL and sets `token`, or returns why it is refused. May fetch the provider's keys. */
const char *id_token_verify(const struct page_request *page, const struct provider *provider,
                            const char *text, const struct id_token_expectation *expectation,
                            struct id_token *token);
