/* What a provider says of a person (OpenID Connect Core §5.1), however it spells that. */
#pragma once

#include "core/policy/sso.h"
#include "store/accounts/identities.h"

#define CLAIMS_GOOGLE "https://accounts.google.com"

struct claims {
    const char *issuer;
    const json_t *id_token; /* verified */
    const json_t *userinfo; /* of the same subject; or NULL */
};

/* Whether the ID token alone leaves open something that the rules or a new account need. */
bool claims_need_userinfo(const struct sso_settings *sso, const struct claims *claims);

/* Whether the rules need groups, and neither source has the claim. */
bool claims_lack_groups(const struct sso_settings *sso, const struct claims *claims);

/* Whether the rules need groups that the provider says it has left out, as Entra does past 200. */
bool claims_withhold_groups(const struct sso_settings *sso, const struct claims *claims);

/* Where both sources have a claim, the ID token's value is used. */
struct sso_person claims_person(struct arena *arena, const struct sso_settings *sso,
                                const struct claims *claims);

/* The account that the rules give the person. */
struct identity claims_identity(struct arena *arena, const struct sso_settings *sso,
                                const char *issuer, const struct sso_person *person);

/*
 * Whether `text` is safe as a subject or an email address, which are stored unchanged and are read
 * in a terminal.
 */
bool claims_is_identifier(const char *text);
