#include "app/config/bundle.h"

#include "core/policy/bundled_name.h"
#include "core/policy/scope.h"

#include <string.h>

#define FLAG_NAME "all"

/* All scopes travel in one access token, one challenge and one URL, whose sizes proxies limit. */
#define SCOPE_NAMES_BYTES 3072

/* Any other key would have no effect, and its author may rely on it. */
static bool check_keys(struct reader *reader, const struct item *entry, const struct setting *table)
{
    static const char *const own[] = {
        "bundle",       "path",          "allow",    "requireDpop", "includeTools",  "tools",
        "excludeTools", "disabledTools", "disabled", "enabled",     "streamAfterMs", "pollAfterMs",
        NULL,
    };
    struct item *members = NULL;
    size_t count = 0;
    if (!reader_members(reader, entry, &members, &count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct setting *setting = setting_find(table, members[i].name);
        if (setting && setting->read && !span_is_among(members[i].key, own))
            return reader_fail(reader, members[i].key,
                               "a bundle has no \"%s\"; that belongs in a member's own entry",
                               members[i].name);
    }
    return true;
}

bool bundle_read(struct reader *reader, const struct item *entry, const struct setting *table,
                 struct service_draft *draft)
{
    draft->service.backend.kind = BACKEND_BUNDLE;
    if (!check_keys(reader, entry, table) ||
        !read_strings(reader, &draft->bundle, &draft->member_names))
        return false;
    struct strings names = draft->member_names;
    return (names.count > 0 && (names.count == 1 || !strings_contain(names, "*"))) ||
           reader_fail(reader, draft->bundle.value,
                       "\"bundle\" takes a list of one or more services' names, or \"*\" alone");
}

bool bundle_for_flag(const struct config_file *file, struct service_draft *draft)
{
    static const char *const everything[] = {"*"};
    for (size_t i = 0; i < file->draft_count; i++) {
        const struct service *service = &file->drafts[i].service;
        if (service->backend.kind == BACKEND_BUNDLE && text_equal(service->name, FLAG_NAME) &&
            text_equal(service->path, "/mcp"))
            return false;
    }
    service_draft_start(draft, &file->policy->arena, FLAG_NAME, &file->streams);
    draft->service.backend.kind = BACKEND_BUNDLE;
    draft->service.path = "/mcp";
    draft->member_names = (struct strings){everything, 1};
    return true;
}

static bool is_switched_off(const struct config_file *file, const char *name)
{
    for (size_t i = 0; i < file->entry_count; i++)
        if (text_equal(service_name_derive(&file->policy->arena, file->entries[i].name), name))
            return true;
    return false;
}

/* Why `service`, which may be NULL, cannot be a member; or NULL. */
static const char *member_problem(const struct service *service)
{
    if (!service)
        return "there is no such service";
    if (service->backend.kind == BACKEND_BUNDLE)
        return "it is a bundle itself; name its members instead";
    if (service->backend.kind == BACKEND_ELSEWHERE)
        return "it is hosted elsewhere, so postern does not serve it";
    return NULL;
}

/* Fills `members`, which has room for every service. A service may be named by its key. */
static bool find_members(const struct config_file *file, const struct service_draft *draft,
                         struct bundle_member *members, struct service *bundle)
{
    const struct policy *policy = file->policy;
    bool takes_all = text_equal(draft->member_names.items[0], "*");
    for (size_t i = 0; takes_all && i < policy->service_count; i++)
        if (!member_problem(&policy->services[i]))
            members[bundle->member_count++].service = &policy->services[i];
    for (size_t i = 0; !takes_all && i < draft->member_names.count; i++) {
        const char *given = draft->member_names.items[i];
        const char *name = service_name_derive(&file->policy->arena, given);
        const struct service *service = policy_service_named(policy, name);
        if ((!service && is_switched_off(file, name)) || service_member_named(bundle, name))
            continue;
        struct reader reader = file->reader;
        if (member_problem(service))
            return reader_fail(&reader, draft->bundle.value,
                               "the bundle \"%s\" cannot have \"%s\": %s", bundle->name, given,
                               member_problem(service));
        members[bundle->member_count++].service = service;
    }
    return true;
}

static bool take_scopes(struct arena *arena, struct bundle_member *members, struct service *bundle,
                        struct error *error)
{
    size_t count = 0;
    for (size_t i = 0; i < bundle->member_count; i++)
        count += members[i].service->scope_count;
    if (count > BUNDLE_SCOPES_MAX)
        return error_set(error,
                         "the bundle \"%s\" has %zu members with %zu scopes; a bundle has at most "
                         "%zu members and %zu scopes, so make two",
                         bundle->name, bundle->member_count, count, MEMBERS_MAX, BUNDLE_SCOPES_MAX);
    struct scope *scopes = arena_array(arena, count, sizeof *scopes);
    bundle->scopes = scopes;
    bundle->scope_count = 0;
    bundle->initial_scopes = 0;
    for (size_t i = 0; i < bundle->member_count; i++) {
        const struct service *service = members[i].service;
        members[i].first_scope = bundle->scope_count;
        members[i].prefix = bundled_name_prefix(arena, service->name);
        for (size_t k = 0; k < service->scope_count; k++)
            scopes[bundle->scope_count++].name = service->scopes[k].name;
        bundle->initial_scopes |= scope_in_bundle(&members[i], service->initial_scopes);
    }
    size_t bytes = strlen(scope_names(arena, bundle, SCOPE_ALL));
    return bytes <= SCOPE_NAMES_BYTES ||
           error_set(error,
                     "the scopes of the bundle \"%s\" come to %zu bytes, and a token holds %d; "
                     "give its members shorter names, or make two bundles",
                     bundle->name, bytes, SCOPE_NAMES_BYTES);
}

bool bundle_complete(const struct config_file *file, const struct service_draft *draft,
                     const struct log *log, struct service *bundle, struct error *error)
{
    struct arena *arena = &file->policy->arena;
    struct bundle_member *members =
        arena_array(arena, file->policy->service_count, sizeof *members);
    bundle->members = members;
    if (!find_members(file, draft, members, bundle))
        return false;
    if (bundle->member_count == 0)
        log_warning(log, "the bundle \"%s\" has no member that is switched on", bundle->name);
    return take_scopes(arena, members, bundle, error);
}
