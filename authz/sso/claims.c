#include "authz/sso/claims.h"

#include "authz/sso/names.h"
#include "core/base/json.h"
#include "core/base/memory.h"

#include <string.h>

/* OpenID Connect Core §2 limits a subject to this length, and no email address is longer. */
#define IDENTIFIER_BYTES_MAX 255

bool claims_is_identifier(const char *text)
{
    struct slice rest = slice_of(text);
    if (!rest.length || rest.length > IDENTIFIER_BYTES_MAX)
        return false;
    for (uint32_t character = 0; utf8_next(&rest, &character);)
        if (text_character_is_hidden(character))
            return false;
    return true;
}

/* NULL if it is missing, empty or no string. */
static const char *text_claim(const json_t *claims, const char *name)
{
    const char *text = json_member_text(claims, name);
    return text && *text ? text : NULL;
}

/* Entra has no email_verified. It can say that the domain's owner vouches for the address. */
static const json_t *email_verdict(const json_t *claims)
{
    const json_t *verdict = json_object_get(claims, "email_verified");
    if (!text_claim(claims, "email"))
        return NULL;
    return verdict ? verdict : json_object_get(claims, "xms_edov");
}

/*
 * The address and its verified flag must come from the same source, or the flag could be about
 * another address.
 */
static const char *verified_email(const struct claims *claims)
{
    const json_t *source = email_verdict(claims->id_token) ? claims->id_token : claims->userinfo;
    const json_t *verdict = email_verdict(source);
    const char *word = json_string_value(verdict);
    bool verified = json_is_true(verdict) || text_equal(word, "true") || text_equal(word, "1");
    const char *email = text_claim(source, "email");
    return verified && claims_is_identifier(email) ? email : NULL;
}

/*
 * Anyone who once had a mailbox can open a private Google account under its address, and keep it.
 * Only an account that an organization manages has "hd".
 */
static const char *domain_of(const struct claims *claims, const char *email)
{
    const char *at = email ? strchr(email, '@') : NULL;
    if (text_equal(claims->issuer, CLAIMS_GOOGLE) && !text_claim(claims->id_token, "hd"))
        return NULL;
    return at ? at + 1 : NULL;
}

/*
 * `name` may be a path such as "realm_access.roles", and each of its steps may have dots, as a URL
 * or a client's id does. The longest step that exists is taken.
 */
static const json_t *find_claim(const json_t *claims, const char *name)
{
    while (claims && !json_object_get(claims, name)) {
        size_t length = strlen(name);
        while (length > 0 && !(name[length] == '.' && json_object_getn(claims, name, length)))
            length--;
        claims = length > 0 ? json_object_getn(claims, name, length) : NULL;
        name += length + 1;
    }
    return claims ? json_object_get(claims, name) : NULL;
}

static const json_t *groups_claim(const struct sso_settings *sso, const struct claims *claims)
{
    const json_t *groups = find_claim(claims->id_token, sso->groups_claim);
    return groups ? groups : find_claim(claims->userinfo, sso->groups_claim);
}

/* Zitadel maps each role to the organizations that gave it. {"admin": false} names no role. */
static void add_names(json_t *names, json_t *entry)
{
    const char *role;
    json_t *value;
    if (json_is_string(entry))
        json_array_append(names, entry);
    json_object_foreach (entry, role, value) {
        if (json_is_true(value) || json_is_object(value) || json_array_size(value) > 0)
            json_array_append_new(names, json_string(role));
    }
}

/* The claim is a name, an object whose keys are names, or a list of either. */
static struct strings group_names(struct arena *arena, const json_t *claim)
{
    json_t *found = arena_json(arena, json_array());
    add_names(found, (json_t *)claim);
    for (size_t i = 0; i < json_array_size(claim); i++)
        add_names(found, json_array_get(claim, i));
    const char **names = arena_array(arena, json_array_size(found), sizeof *names);
    for (size_t i = 0; i < json_array_size(found); i++)
        names[i] = json_string_value(json_array_get(found, i));
    return (struct strings){names, json_array_size(found)};
}

/* Core §5.6.2, and Entra's shorter form of it. */
static bool points_elsewhere(const json_t *claims, const char *name)
{
    const json_t *elsewhere = json_object_get(claims, "_claim_names");
    const json_t *has_groups = json_object_get(claims, "hasgroups");
    return json_object_get(elsewhere, name) ||
           json_object_getn(elsewhere, name, strcspn(name, ".")) ||
           (text_equal(name, "groups") &&
            (json_is_true(has_groups) || text_equal(json_string_value(has_groups), "true")));
}

bool claims_lack_groups(const struct sso_settings *sso, const struct claims *claims)
{
    return sso_uses(sso, SSO_RULE_GROUP) && !groups_claim(sso, claims);
}

bool claims_withhold_groups(const struct sso_settings *sso, const struct claims *claims)
{
    return claims_lack_groups(sso, claims) &&
           (points_elsewhere(claims->id_token, sso->groups_claim) ||
            points_elsewhere(claims->userinfo, sso->groups_claim));
}

static const char *name_hint(const struct claims *claims)
{
    const char *hints[] = {
        text_claim(claims->id_token, "preferred_username"),
        text_claim(claims->id_token, "email"),
        text_claim(claims->userinfo, "preferred_username"),
        text_claim(claims->userinfo, "email"),
    };
    const char *first = NULL;
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        if (sso_names_can_spell(hints[i]))
            return hints[i];
        first = first ? first : hints[i];
    }
    return first;
}

bool claims_need_userinfo(const struct sso_settings *sso, const struct claims *claims)
{
    bool uses_email = sso_uses(sso, SSO_RULE_EMAIL) || sso_uses(sso, SSO_RULE_DOMAIN);
    return !sso_names_can_spell(name_hint(claims)) ||
           (uses_email && !email_verdict(claims->id_token)) || claims_lack_groups(sso, claims);
}

struct sso_person claims_person(struct arena *arena, const struct sso_settings *sso,
                                const struct claims *claims)
{
    const char *email = verified_email(claims);
    const char *stated = text_claim(claims->id_token, "email");
    if (!stated)
        stated = text_claim(claims->userinfo, "email");
    return (struct sso_person){
        .subject = text_claim(claims->id_token, "sub"),
        .email = email,
        .unverified_email = !email && claims_is_identifier(stated) ? stated : NULL,
        .domain = domain_of(claims, email),
        .groups = group_names(arena, groups_claim(sso, claims)),
        .name_hint = name_hint(claims),
    };
}

struct identity claims_identity(struct arena *arena, const struct sso_settings *sso,
                                const char *issuer, const struct sso_person *person)
{
    return (struct identity){
        .issuer = issuer,
        .subject = person->subject,
        .email = person->email,
        .groups = sso_groups_of(arena, sso, person),
        .admin = sso_makes_admin(sso, person),
    };
}
