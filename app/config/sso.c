#include "app/config/sso.h"

#include "app/config/expand.h"
#include "core/base/memory.h"
#include "core/policy/issuer.h"

#include <string.h>

static const char *const rule_prefixes[] = {
    [SSO_RULE_EMAIL] = "email:",
    [SSO_RULE_DOMAIN] = "domain:",
    [SSO_RULE_GROUP] = "group:",
    [SSO_RULE_SUBJECT] = "subject:",
};

/* There are no wildcards, so a rule that looks like one would silently match nobody. */
static bool rule_is_well_formed(const struct sso_rule *rule)
{
    const char *at = strchr(rule->value, '@');
    if (rule->kind == SSO_RULE_EMAIL)
        return at && at != rule->value && at[1] && !strpbrk(rule->value, "* ");
    if (rule->kind == SSO_RULE_DOMAIN)
        return *rule->value && !strpbrk(rule->value, "@*/ ");
    return *rule->value && *rule->value != ' ' && !text_equal(rule->value, "*");
}

static bool read_rule(struct reader *reader, const struct item *item, void *target)
{
    struct sso_rule *rule = target;
    const char *text = NULL;
    if (!read_text(reader, item, &text))
        return false;
    for (size_t kind = 0; kind < COUNT_OF(rule_prefixes); kind++) {
        if (!slice_starts_with(slice_of(text), rule_prefixes[kind]))
            continue;
        *rule = (struct sso_rule){(enum sso_rule_kind)kind, text + strlen(rule_prefixes[kind])};
        if (rule_is_well_formed(rule))
            return true;
    }
    return reader_fail(reader, item->value,
                       "\"%s\" is not like \"email:alice@example.com\", \"domain:example.com\", "
                       "\"group:NAME\" or \"subject:ID\"",
                       text);
}

static bool read_rules(struct reader *reader, const struct item *item, void *target)
{
    struct sso_rules *rules = target;
    void *items = NULL;
    bool valid = read_list(reader, item, read_rule, sizeof *rules->items, &items, &rules->count);
    rules->items = items;
    return valid;
}

static bool read_groups(struct reader *reader, const struct item *item, void *target)
{
    struct sso_settings *sso = target;
    struct item *entries = NULL;
    if (!reader_members(reader, item, &entries, &sso->group_count))
        return false;
    struct sso_group *groups = arena_array(reader->arena, sso->group_count, sizeof *groups);
    sso->groups = groups;
    for (size_t i = 0; i < sso->group_count; i++) {
        groups[i].name = entries[i].name + (entries[i].name[0] == '@');
        const char *problem = principal_name_problem(groups[i].name);
        if (problem)
            return reader_fail(reader, entries[i].key, "\"%s\" cannot name a group: %s",
                               entries[i].name, problem);
        if (!read_rules(reader, &entries[i], &groups[i].members))
            return false;
    }
    return true;
}

static bool read_issuer(struct reader *reader, const struct item *item, void *target)
{
    const char **issuer = target;
    if (!read_text(reader, item, issuer))
        return false;
    const char *problem = issuer_url_problem(reader->arena, *issuer);
    return !problem || reader_fail(reader, item->value, "\"issuer\" %s", problem);
}

/*
 * An unset variable stops single sign-on alone, as it stops one service: commands that read the
 * file but sign nobody in are often run without the server's environment.
 */
static bool read_credential(struct reader *reader, const struct item *item,
                            struct sso_settings *sso, const char **value)
{
    struct expansion expansion = {.arena = reader->arena};
    if (!read_text(reader, item, value))
        return false;
    struct user_text expanded = expand_text(&expansion, *value);
    if (expansion.needs_user)
        return reader_fail(reader, item->value, "\"%s\" cannot use ${user}", item->name);
    *value = user_text_expand(reader->arena, expanded, NULL);
    if (expansion.problem)
        sso->problem = expansion.problem;
    else if (!**value)
        sso->problem = arena_format(reader->arena, "\"%s\" is empty", item->name);
    return true;
}

static bool read_client_id(struct reader *reader, const struct item *item, void *target)
{
    struct sso_settings *sso = target;
    return read_credential(reader, item, sso, &sso->client_id);
}

static bool read_client_secret(struct reader *reader, const struct item *item, void *target)
{
    struct sso_settings *sso = target;
    return read_credential(reader, item, sso, &sso->client_secret);
}

static bool read_auth_method(struct reader *reader, const struct item *item, void *target)
{
    static const enum sso_auth_method methods[] = {SSO_AUTH_BASIC, SSO_AUTH_POST, SSO_AUTH_NONE};
    size_t index = 0;
    if (!reader_choose(reader, item, "client_secret_basic client_secret_post none", &index))
        return false;
    *(enum sso_auth_method *)target = methods[index];
    return true;
}

static bool read_scopes(struct reader *reader, const struct item *item, void *target)
{
    const char **scope = target;
    struct strings listed;
    if (!read_strings(reader, item, &listed))
        return false;
    *scope = strings_join(reader->arena, listed, " ");
    return strings_contain(strings_split(reader->arena, *scope), "openid") ||
           reader_fail(reader, item->value, "\"scopes\" must include \"openid\"");
}

static bool read_passwords(struct reader *reader, const struct item *item, void *target)
{
    bool allowed = true;
    bool valid = read_boolean(reader, item, &allowed);
    *(bool *)target = !allowed;
    return valid;
}

static const struct setting sso_table[] = {
    {"issuer", read_issuer, offsetof(struct sso_settings, issuer)},
    {"clientId", read_client_id, 0},
    {"clientSecret", read_client_secret, 0},
    {"tokenEndpointAuthMethod", read_auth_method, offsetof(struct sso_settings, auth_method)},
    {"label", read_text, offsetof(struct sso_settings, label)},
    {"scopes", read_scopes, offsetof(struct sso_settings, scope)},
    {"groupsClaim", read_text, offsetof(struct sso_settings, groups_claim)},
    {"caFile", read_path, offsetof(struct sso_settings, ca_file)},
    {"allow", read_rules, offsetof(struct sso_settings, allow)},
    {"admins", read_rules, offsetof(struct sso_settings, admins)},
    {"groups", read_groups, 0},
    {"idJag", read_boolean, offsetof(struct sso_settings, id_jag)},
    {"passwords", read_passwords, offsetof(struct sso_settings, passwords_off)},
    {0},
};

/*
 * Appends the entries of an allow list, or a single entry given in its place, with spaces between.
 */
static void collect_entries(struct arena *arena, struct slice list, struct buffer *out)
{
    struct slice entry = list;
    struct slice rest = span_type(list) == SPAN_ARRAY ? span_inside(list) : SLICE_ABSENT;
    do {
        buffer_append_text(out, span_text(arena, entry));
        buffer_append_byte(out, ' ');
    } while (span_next_element(&rest, &entry));
}

static void collect_service(struct arena *arena, struct slice service, struct buffer *out)
{
    struct slice scopes = span_get(service, "scopeAllow");
    struct slice rest = span_type(scopes) == SPAN_OBJECT ? span_inside(scopes) : SLICE_ABSENT;
    for (struct span_member scope; span_next_member(&rest, &scope);)
        collect_entries(arena, scope.value, out);
    collect_entries(arena, span_get(service, "allow"), out);
}

/*
 * The names are read from the file's text, because the policy omits disabled services and the lists
 * that --allow replaced.
 */
static struct strings mentioned_names(struct arena *arena, const struct config_file *file)
{
    const struct slice sections[] = {file->servers.value, file->resources.value};
    struct buffer names = {0};
    struct span_member service;
    collect_entries(arena, span_get(file->reader.root, "allow"), &names);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        for (struct slice rest = span_inside(sections[i]); span_next_member(&rest, &service);)
            collect_service(arena, service.value, &names);
    }
    struct strings list = strings_split(arena, buffer_text(&names));
    buffer_free(&names);
    return list;
}

bool sso_read(struct reader *reader, const struct config_file *file)
{
    struct sso_settings *sso = &file->policy->sso;
    struct url url;
    if (!file->sso.name)
        return true;
    *sso = (struct sso_settings){.scope = "openid email profile", .groups_claim = "groups"};
    if (!reader_fill(reader, &file->sso, sso_table, sso, "\"sso\""))
        return false;
    if (!sso->client_id || !url_parse(reader->arena, sso->issuer, &url))
        return reader_fail(reader, file->sso.key, "\"sso\" needs \"issuer\" and \"clientId\"");
    if (sso->auth_method == SSO_AUTH_NONE && sso->client_secret)
        return reader_fail(
            reader, file->sso.key,
            "with \"tokenEndpointAuthMethod\": \"none\", leave out \"clientSecret\"");
    if ((sso->auth_method == SSO_AUTH_BASIC || sso->auth_method == SSO_AUTH_POST) &&
        !sso->client_secret)
        return reader_fail(reader, file->sso.key,
                           "this \"tokenEndpointAuthMethod\" needs a \"clientSecret\"");
    if (sso->passwords_off && !sso->admins.count)
        return reader_fail(reader, file->sso.key,
                           "with \"passwords\": false, \"admins\" must say who administers, such "
                           "as [\"email:alice@example.com\"]");
    if (!sso->label)
        sso->label = url.host;
    sso->mentioned_names = mentioned_names(reader->arena, file);
    if (sso->problem)
        log_warning(reader->log, "single sign-on is stopped: %s", sso->problem);
    if (!sso->allow.count && !sso->admins.count)
        log_warning(reader->log, "single sign-on admits nobody until \"sso\" has an \"allow\"");
    return true;
}
