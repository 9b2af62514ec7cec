#include "app/config/access.h"

#include "core/policy/scope.h"

#include <string.h>

const char *allow_entry_problem(const char *entry)
{
    return text_equal(entry, "*") ? NULL : principal_name_problem(entry + (entry[0] == '@'));
}

static bool read_allow_entry(struct reader *reader, const struct item *item, void *target)
{
    const char **entry = target;
    if (!read_text(reader, item, entry))
        return false;
    const char *problem = allow_entry_problem(*entry);
    return !problem || reader_fail(reader, item->value,
                                   "\"%s\" is not a user, an @group or \"*\": %s", *entry, problem);
}

bool read_allow(struct reader *reader, const struct item *item, void *target)
{
    struct service *service = target;
    service->restricted = true;
    return read_strings_with(reader, item, read_allow_entry, &service->allow);
}

bool read_default_allow(struct reader *reader, const struct item *item, void *target)
{
    struct service_defaults *defaults = target;
    defaults->restricted = true;
    return read_strings_with(reader, item, read_allow_entry, &defaults->allow);
}

bool read_default_initial_scopes(struct reader *reader, const struct item *item, void *target)
{
    struct service_defaults *defaults = target;
    struct strings words;
    if (!read_words(reader, item, &words))
        return false;
    if (!words.count || !strings_contain_all(strings_split(reader->arena, "read write"), words))
        return reader_fail(reader, item->value,
                           "at the top level, \"initialScopes\" is [\"read\"] or [\"read\", "
                           "\"write\"]; other scopes belong in a service's \"initialScopes\"");
    defaults->initial_scopes = SCOPE_READ | (strings_contain(words, "write") ? SCOPE_WRITE : 0);
    return true;
}

struct service service_with_defaults(const struct service_draft *draft,
                                     const struct service_defaults *defaults)
{
    struct service service = draft->service;
    /* Its members have the defaults, and decide who gets in. */
    if (service.backend.kind == BACKEND_BUNDLE)
        return service;
    if (!service.restricted) {
        service.restricted = defaults->restricted;
        service.allow = defaults->allow;
    }
    if (!draft->initial_scopes.name && defaults->initial_scopes)
        service.initial_scopes = defaults->initial_scopes;
    return service;
}

/* Takes the scope's bit, adding the scope to the service if it is new. 0 after an error. */
static scope_set declare_scope(struct reader *reader, struct service_draft *draft, const char *name,
                               struct slice at)
{
    struct service *service = &draft->service;
    scope_set known = scope_find(service, slice_of(name));
    if (known)
        return known;
    const char *prefix = arena_format(reader->arena, "%s:", service->name);
    const char *rest = slice_starts_with(slice_of(name), prefix) ? name + strlen(prefix) : "";
    if (!*rest || rest[strspn(rest, NAME_CHARACTERS ":")] || strlen(rest) > NAME_BYTES_MAX)
        return reader_fail(reader, at, "the scope \"%s\" must be like \"%sadmin\"", name, prefix);
    if (service->scope_count == SCOPES_MAX)
        return reader_fail(reader, at, "a service has at most %d scopes", SCOPES_MAX);
    draft->scopes[service->scope_count].name = name;
    return (scope_set)1 << service->scope_count++;
}

static scope_set read_scopes(struct reader *reader, const struct item *item,
                             struct service_draft *draft)
{
    struct strings names;
    if (!read_words(reader, item, &names))
        return 0;
    if (!names.count)
        return reader_fail(reader, item->value, "\"%s\" needs at least one scope", item->name);
    scope_set scopes = 0;
    for (size_t i = 0; i < names.count; i++) {
        scope_set scope = declare_scope(reader, draft, names.items[i], item->value);
        if (!scope)
            return 0;
        scopes |= scope;
    }
    return scopes;
}

static bool read_tool_scopes(struct reader *reader, struct service_draft *draft)
{
    struct item *globs = NULL;
    size_t count = 0;
    if (draft->tool_scopes.name && !reader_members(reader, &draft->tool_scopes, &globs, &count))
        return false;
    struct tool_rule *rules = arena_array(reader->arena, count, sizeof *rules);
    draft->service.tool_rules = rules;
    draft->service.tool_rule_count = count;
    for (size_t i = 0; i < count; i++) {
        rules[i] = (struct tool_rule){globs[i].name, read_scopes(reader, &globs[i], draft)};
        if (!rules[i].scopes)
            return false;
    }
    return true;
}

/*
 * A scope that no tool needs is most likely a misspelt one, whose restriction would silently not
 * hold. A server hosted elsewhere has no tools here, so for such a server these settings are what
 * declares its scopes.
 */
static bool check_scopes_are_known(struct reader *reader, const struct service_draft *draft,
                                   size_t known, struct slice at)
{
    const struct service *service = &draft->service;
    if (service->scope_count == known || service->backend.kind == BACKEND_ELSEWHERE)
        return true;
    struct service before = *service;
    before.scope_count = known;
    return reader_fail(reader, at, "no tool needs the scope \"%s\"; this service has \"%s\"",
                       service->scopes[known].name, scope_names(reader->arena, &before, SCOPE_ALL));
}

bool read_scope_settings(struct reader *reader, struct service_draft *draft)
{
    struct item *entries = NULL;
    size_t count = 0;
    if (!read_tool_scopes(reader, draft) ||
        (draft->scope_allow.name && !reader_members(reader, &draft->scope_allow, &entries, &count)))
        return false;
    size_t known = draft->service.scope_count;
    for (size_t i = 0; i < count; i++) {
        scope_set bit = declare_scope(reader, draft, entries[i].name, entries[i].key);
        if (!bit || !check_scopes_are_known(reader, draft, known, entries[i].key))
            return false;
        struct scope *scope = &draft->scopes[__builtin_ctzll((uint64_t)bit)];
        scope->restricted = true;
        if (!read_strings_with(reader, &entries[i], read_allow_entry, &scope->allow))
            return false;
    }
    if (!draft->initial_scopes.name)
        return true;
    draft->service.initial_scopes = read_scopes(reader, &draft->initial_scopes, draft);
    return draft->service.initial_scopes &&
           check_scopes_are_known(reader, draft, known, draft->initial_scopes.value);
}
