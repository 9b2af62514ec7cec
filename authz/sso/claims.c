#include "authz/sso/claims.h"

#include "core/base/json.h"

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

/* A claim's name may have dots, as a URL does; failing that, it is a path such as "realm.roles". */
static const json_t *find_claim(struct arena *arena, const json_t *claims, const char *name)
{
    const json_t *whole = json_object_get(claims, name);
    if (whole)
        return whole;
    struct slice step;
    for (struct slice rest = slice_of(name); slice_next(&rest, '.', &step);)
        claims = json_object_get(claims, arena_text(arena, step));
    return claims;
}

/* Some providers write a list of one as a plain string. */
static struct strings group_names(struct arena *arena, const json_t *claim)
{
    size_t total = json_is_array(claim) ? json_array_size(claim) : 1;
    const char **names = arena_array(arena, total, sizeof *names);
    size_t count = 0;
    for (size_t i = 0; i < total; i++) {
        names[count] = json_string_value(json_is_array(claim) ? json_array_get(claim, i) : claim);
        count += names[count] != NULL;
    }
    return (struct strings){names, count};
}

static const char *name_hint(const json_t *claims)
{
    const char *preferred = text_claim(claims, "preferred_username");
    return preferred ? preferred : text_claim(claims, "email");
}

bool claims_need_userinfo(struct arena *arena, const struct sso_settings *sso,
                          const json_t *id_token)
{
    bool uses_email = sso_uses(sso, SSO_RULE_EMAIL) || sso_uses(sso, SSO_RULE_DOMAIN);
    return !name_hint(id_token) || (uses_email && !email_verdict(id_token)) ||
           (sso_uses(sso, SSO_RULE_GROUP) && !find_claim(arena, id_token, sso->groups_claim));
}

struct sso_person claims_person(struct arena *arena, const struct sso_settings *sso,
                                const struct claims *claims)
{
    const char *email = verified_email(claims);
    const char *hint = name_hint(claims->id_token);
    const json_t *groups = find_claim(arena, claims->id_token, sso->groups_claim);
    if (!groups)
        groups = find_claim(arena, claims->userinfo, sso->groups_claim);
    return (struct sso_person){
        .subject = text_claim(claims->id_token, "sub"),
        .email = email,
        .domain = domain_of(claims, email),
        .groups = group_names(arena, groups),
        .name_hint = hint ? hint : name_hint(claims->userinfo),
    };
}
