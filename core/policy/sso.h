/* Single sign-on as configured: the OpenID provider, and the rules that apply to its claims. */
#pragma once

#include "core/base/text.h"

#include <jansson.h>

enum sso_rule_kind {
    SSO_RULE_EMAIL,
    SSO_RULE_DOMAIN,
    SSO_RULE_GROUP,
    SSO_RULE_SUBJECT,
};

struct sso_rule {
    enum sso_rule_kind kind;
    const char *value;
};

struct sso_rules {
    const struct sso_rule *items;
    size_t count;
};

/* One of our @groups, and whom a sign-in puts in it. */
struct sso_group {
    const char *name;
    struct sso_rules members;
};

/* How the client secret reaches the token endpoint: OpenID Connect Core §9. */
enum sso_auth_method {
    SSO_AUTH_BY_METADATA,
    SSO_AUTH_BASIC,
    SSO_AUTH_POST,
    SSO_AUTH_NONE,
};

struct sso_settings {
    const char *issuer;  /* NULL: there is no single sign-on */
    const char *problem; /* why it cannot work, such as an unset variable; usually NULL */
    bool passwords_off;
    bool id_jag;               /* the provider's ID-JAGs are grants */
    const json_t *id_jag_keys; /* a JWK Set to use in place of the published one; usually NULL */

    const char *label; /* of the button */
    const char *client_id;
    const char *client_secret; /* NULL for a public client */
    enum sso_auth_method auth_method;
    const char *scope;
    const char *groups_claim;
    const char *ca_file; /* NULL: the system's authorities */

    struct sso_rules allow;
    struct sso_rules admins;
    const struct sso_group *groups;
    size_t group_count;

    struct strings mentioned_names; /* in the file's allow lists, whether in force or not */
};

/* What the provider vouches for. */
struct sso_person {
    const char *subject;
    const char *email;            /* NULL unless verified */
    const char *unverified_email; /* for messages alone; or NULL */
    const char *domain;           /* of `email`; NULL unless the person belongs to it */
    struct strings groups;        /* the provider's, not ours */
    const char *name_hint;        /* chosen by the person, so it never decides access; or NULL */
};

/* Whether `allow` or `admins` names the person. With no rule, nobody may sign in. */
bool sso_allows(const struct sso_settings *sso, const struct sso_person *person);
bool sso_makes_admin(const struct sso_settings *sso, const struct sso_person *person);

/* Our groups for the person. A provider's group grants nothing by its name alone. */
struct strings sso_groups_of(struct arena *arena, const struct sso_settings *sso,
                             const struct sso_person *person);

/* Whether any rule anywhere is of this kind. */
bool sso_uses(const struct sso_settings *sso, enum sso_rule_kind kind);
