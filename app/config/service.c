#include "app/config/service.h"

#include "app/config/access.h"
#include "app/config/bundle.h"
#include "core/policy/issuer.h"

#include <ctype.h>
#include <string.h>

const char *service_name_derive(struct arena *arena, const char *key)
{
    char *name = arena_new(arena, NAME_BYTES_MAX + 1);
    size_t length = 0;
    for (; *key && length < NAME_BYTES_MAX; key++) {
        if (isalnum((unsigned char)*key) || (length && strchr(NAME_CHARACTERS, *key)))
            name[length++] = *key;
        else if (length && name[length - 1] != '-')
            name[length++] = '-';
    }
    while (length && !isalnum((unsigned char)name[length - 1]))
        name[--length] = '\0';
    return length ? name : NULL;
}

void service_draft_start(struct service_draft *draft, struct arena *arena, const char *name,
                         const struct stream_settings *streams)
{
    struct scope *scopes = arena_array(arena, SCOPES_MAX, sizeof *scopes);
    scopes[0].name = arena_format(arena, "%s:read", name);
    scopes[1].name = arena_format(arena, "%s:write", name);
    *draft = (struct service_draft){
        .scopes = scopes,
        .service.name = name,
        .service.path = arena_format(arena, "/%s/mcp", name),
        .service.scopes = scopes,
        .service.scope_count = 2,
        .service.initial_scopes = SCOPE_READ,
        .service.stream_after_ms = streams->stream_after_ms,
        .service.poll_after_ms = streams->poll_after_ms,
        .service.backend = backend_defaults(),
    };
}

static bool read_include_tools(struct reader *reader, const struct item *item, void *target)
{
    struct service *service = target;
    if (service->only_included_tools)
        return reader_fail(reader, item->key,
                           "the tools to include are given twice; keep one list");
    service->only_included_tools = true;
    return read_strings(reader, item, &service->include_tools);
}

static bool read_exclude_tools(struct reader *reader, const struct item *item, void *target)
{
    if (((struct strings *)target)->items)
        return reader_fail(reader, item->key,
                           "the tools to exclude are given twice; keep one list");
    return read_strings(reader, item, target);
}

static bool read_service_path(struct reader *reader, const struct item *item, void *target)
{
    const char *text = NULL;
    if (!read_text(reader, item, &text))
        return false;
    struct slice path = slice_of(text);
    path.length -= slice_ends_with(path, "/");
    *(const char **)target = arena_text(reader->arena, path);
    return (path.length && text[0] == '/' && !text[strspn(text, NAME_CHARACTERS "/~")] &&
            !strstr(text, "//") && !strstr(text, "/.")) ||
           reader_fail(reader, item->value, "\"path\" must be like \"/files/mcp\"");
}

/* An entry that is switched off is never read, so only the form is left to check. */
static bool check_switch(struct reader *reader, const struct item *item, void *target)
{
    (void)target;
    return read_boolean(reader, item, &(bool){false});
}

#define AT(member) offsetof(struct service_draft, member)

/* Zed's older files have "command": {"path", "args", "env"}. */
static bool read_command(struct reader *reader, const struct item *item, void *target)
{
    static const struct setting table[] = {
        {"path", read_item, AT(backend.command)},
        {"args", read_item, AT(backend.arguments)},
        {"env", read_item, AT(backend.environment)},
        {"timeout", NULL, 0},
        {0},
    };
    struct service_draft *draft = target;
    return span_type(item->value) == SPAN_OBJECT
               ? reader_fill(reader, item, table, draft, "\"command\"")
               : read_item(reader, item, &draft->backend.command);
}

/* Cline's command line writes "transport": {"type", "command", ...}. */
static bool read_transport(struct reader *reader, const struct item *item, void *target)
{
    static const struct setting table[] = {
        {"type", read_item, AT(backend.transport)},  {"command", read_item, AT(backend.command)},
        {"args", read_item, AT(backend.arguments)},  {"env", read_item, AT(backend.environment)},
        {"cwd", read_item, AT(backend.directory)},   {"url", read_item, AT(backend.url)},
        {"headers", read_item, AT(backend.headers)}, {0},
    };
    struct service_draft *draft = target;
    return span_type(item->value) == SPAN_OBJECT
               ? reader_fill(reader, item, table, draft, "\"transport\"")
               : read_item(reader, item, &draft->backend.transport);
}

static const struct setting service_settings[] = {
    {"builtin", read_item, AT(backend.builtin)},
    {"bundle", read_item, AT(bundle)},
    {"command", read_command, 0},
    {"args", read_item, AT(backend.arguments)},
    {"env", read_item, AT(backend.environment)},
    {"environment", read_item, AT(backend.environment)},
    {"envFile", read_item, AT(backend.environment_file)},
    {"cwd", read_item, AT(backend.directory)},
    {"url", read_item, AT(backend.url)},
    {"httpUrl", read_item, AT(backend.url)},
    {"serverUrl", read_item, AT(backend.url)},
    {"headers", read_item, AT(backend.headers)},
    {"type", read_item, AT(backend.type)},
    {"caFile", read_item, AT(backend.ca_file)},
    {"era", read_item, AT(backend.era)},
    {"transport", read_transport, 0},
    {"transportType", read_item, AT(backend.transport_type)},
    {"isolation", read_item, AT(backend.isolation)},
    {"runAs", read_item, AT(backend.run_as)},
    {"sandbox", read_item, AT(backend.sandbox)},
    {"sandboxEnabled", read_item, AT(backend.sandbox_enabled)},
    {"secrets", read_item, AT(backend.secrets)},
    {"oauth", read_item, AT(backend.oauth)},
    {"relayRoots", read_boolean, AT(service.backend.relay_roots)},
    {"startSeconds", read_positive, AT(service.backend.start_seconds)},
    {"callSeconds", read_positive, AT(service.backend.call_seconds)},
    {"idleSeconds", read_positive, AT(service.backend.idle_seconds)},
    {"allowDataAccess", read_boolean, AT(allow_data_access)},
    {"path", read_service_path, AT(service.path)},
    {"allow", read_allow, AT(service)},
    {"requireDpop", read_boolean, AT(service.require_dpop)},
    {"toolScopes", read_item, AT(tool_scopes)},
    {"scopeAllow", read_item, AT(scope_allow)},
    {"initialScopes", read_item, AT(initial_scopes)},
    {"includeTools", read_include_tools, AT(service)},
    {"tools", read_include_tools, AT(service)},
    {"excludeTools", read_exclude_tools, AT(service.exclude_tools)},
    {"disabledTools", read_exclude_tools, AT(service.exclude_tools)},
    {"disabled", check_switch, 0},
    {"enabled", check_switch, 0},
    {"streamAfterMs", read_count, AT(service.stream_after_ms)},
    {"pollAfterMs", read_count, AT(service.poll_after_ms)},
    {"alwaysAllow", NULL, 0},
    {"autoApprove", NULL, 0},
    {"codemode", NULL, 0},
    {"description", NULL, 0},
    {"dev", NULL, 0},
    {"gallery", NULL, 0},
    {"icon", NULL, 0},
    {"metadata", NULL, 0},
    {"name", NULL, 0},
    {"remote", NULL, 0},
    {"remoteConfigured", NULL, 0},
    {"source", NULL, 0},
    {"timeout", NULL, 0},
    {"trust", NULL, 0},
    {"version", NULL, 0},
    {"watchPaths", NULL, 0},
    {0},
};

static const struct setting resource_settings[] = {
    {"url", read_text, AT(service.url)},
    {"requireDpop", read_boolean, AT(service.require_dpop)},
    {"allow", read_allow, AT(service)},
    {"scopeAllow", read_item, AT(scope_allow)},
    {"initialScopes", read_item, AT(initial_scopes)},
    {0},
};

/* Keys that postern cannot act on, with the values that ask for nothing. */
static bool asks_nothing(const struct item *member)
{
    struct slice rest = span_inside(member->value);
    enum span_type type = span_type(member->value);
    if (text_equal(member->name, "settings"))
        return type == SPAN_NULL ||
               (type == SPAN_OBJECT && !span_next_member(&rest, &(struct span_member){0}));
    if (text_equal(member->name, "authProviderType"))
        return span_is(member->value, "dynamic_discovery");
    return text_equal(member->name, "oauth") && type == SPAN_FALSE;
}

static bool fill_draft(struct reader *reader, const struct item *entry, const struct setting *table,
                       const struct stream_settings *streams, struct service_draft *draft)
{
    const char *name = service_name_derive(reader->arena, entry->name);
    if (!name)
        return reader_fail(reader, entry->key, "a service's name needs a letter a to z or a digit");
    service_draft_start(draft, reader->arena, name, streams);
    const char *where = arena_format(reader->arena, "service \"%s\"", entry->name);
    struct item *members = NULL;
    size_t count = 0;
    bool valid = reader_members(reader, entry, &members, &count);
    for (size_t i = 0; valid && i < count; i++)
        valid = asks_nothing(&members[i]) ||
                reader_fill_member(reader, &members[i], table, draft, where);
    return valid;
}

bool service_read(struct reader *reader, const struct item *entry,
                  const struct stream_settings *streams, struct service_draft *draft)
{
    if (!fill_draft(reader, entry, service_settings, streams, draft))
        return false;
    if (draft->bundle.name)
        return bundle_read(reader, entry, service_settings, draft);
    return backend_read(reader, entry, &draft->backend, &draft->service.backend) &&
           read_scope_settings(reader, draft);
}

bool resource_read(struct reader *reader, const struct item *entry, struct service_draft *draft)
{
    struct url url;
    if (!fill_draft(reader, entry, resource_settings, &(struct stream_settings){0}, draft))
        return false;
    draft->service.path = NULL;
    draft->service.backend.kind = BACKEND_ELSEWHERE;
    if (!endpoint_url_parse(reader->arena, draft->service.url, &url) || url.query)
        return reader_fail(reader, entry->key,
                           "the resource \"%s\" needs a \"url\": https, or http on loopback, with "
                           "no query or fragment",
                           entry->name);
    return read_scope_settings(reader, draft);
}
