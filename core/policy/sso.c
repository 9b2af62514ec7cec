#include "core/policy/sso.h"

/* Only ASCII is folded, so no other letter can pass for one of a listed address. */
static bool is_caseless(const char *given, const char *listed)
{
    return given && slice_is_caseless(slice_of(given), listed);
}

static bool rule_matches(const struct sso_rule *rule, const struct sso_person *person)
{
    switch (rule->kind) {
    case SSO_RULE_EMAIL:
        return is_caseless(person->email, rule->value);
    case SSO_RULE_DOMAIN:
        return is_caseless(person->domain, rule->value);
    case SSO_RULE_GROUP:
        return strings_contain(person->groups, rule->value);
    case SSO_RULE_SUBJECT:
        return text_equal(person->subject, rule->value);
    }
    return false;
}

static bool any_matches(struct sso_rules rules, const struct sso_person *person)
{
    for (size_t i = 0; i < rules.count; i++)
        if (rule_matches(&rules.items[i], person))
            return true;
    return false;
}

bool sso_allows(const struct sso_settings *sso, const struct sso_person *person)
{
    return any_matches(sso->allow, person) || sso_makes_admin(sso, person);
}

bool sso_makes_admin(const struct sso_settings *sso, const struct sso_person *person)
{
    return any_matches(sso->admins, person);
}

struct strings sso_groups_of(struct arena *arena, const struct sso_settings *sso,
                             const struct sso_person *person)
{
    const char **names = arena_array(arena, sso->group_count, sizeof *names);
    size_t count = 0;
    for (size_t i = 0; i < sso->group_count; i++)
        if (any_matches(sso->groups[i].members, person))
            names[count++] = sso->groups[i].name;
    return (struct strings){names, count};
}

static bool has_kind(struct sso_rules rules, enum sso_rule_kind kind)
{
    for (size_t i = 0; i < rules.count; i++)
        if (rules.items[i].kind == kind)
            return true;
    return false;
}

bool sso_uses(const struct sso_settings *sso, enum sso_rule_kind kind)
{
    for (size_t i = 0; i < sso->group_count; i++)
        if (has_kind(sso->groups[i].members, kind))
            return true;
    return has_kind(sso->allow, kind) || has_kind(sso->admins, kind);
}
