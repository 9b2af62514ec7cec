#include "app/config/file.h"

#include "app/config/access.h"
#include "app/config/addresses.h"
#include "app/config/metrics.h"
#include "app/config/restrictions.h"
#include "app/config/sandbox.h"
#include "app/config/servers.h"
#include "app/config/sso.h"
#include "authz/client/cimd.h"

#include <limits.h>
#include <unistd.h>

#define DEFAULT_DRAIN_SECONDS 5
#define DEFAULT_STREAM_AFTER_MS 10000

static bool read_section(struct reader *reader, const struct item *item,
                         const struct setting *table, void *target)
{
    return reader_fill(reader, item, table, target,
                       arena_format(reader->arena, "\"%s\"", item->name));
}

static struct policy *policy_of(void *file)
{
    return ((struct config_file *)file)->policy;
}

static bool read_trusted_proxies(struct reader *reader, const struct item *item, void *file)
{
    return read_ranges(reader, item, &policy_of(file)->trusted_proxies);
}

static bool read_allowed_origins(struct reader *reader, const struct item *item, void *file)
{
    return read_strings_with(reader, item, read_origin, &policy_of(file)->allowed_origins);
}

static bool read_iss_parameter(struct reader *reader, const struct item *item, void *file)
{
    return read_boolean(reader, item, &policy_of(file)->iss_parameter);
}

static bool read_device_grant(struct reader *reader, const struct item *item, void *file)
{
    size_t index = 0;
    bool valid = reader_choose(reader, item, "preregistered any", &index);
    policy_of(file)->device_grant_for_all = index == 1;
    return valid;
}

static bool read_shutdown_seconds(struct reader *reader, const struct item *item, void *file)
{
    return read_count(reader, item, &policy_of(file)->shutdown_seconds);
}

static bool read_second_factor(struct reader *reader, const struct item *item, void *file)
{
    size_t index = 0;
    bool valid = reader_choose(reader, item, "optional admins everyone", &index);
    policy_of(file)->second_factor = (enum second_factor_rule)index;
    return valid;
}

static bool read_tokens(struct reader *reader, const struct item *item, void *file)
{
    static const struct setting table[] = {
        {"accessSeconds", read_positive, offsetof(struct token_settings, access_seconds)},
        {"refreshIdleSeconds", read_positive,
         offsetof(struct token_settings, refresh_idle_seconds)},
        {"refreshGraceSeconds", read_count, offsetof(struct token_settings, refresh_grace_seconds)},
        {0},
    };
    return read_section(reader, item, table, &policy_of(file)->tokens);
}

static bool read_dpop(struct reader *reader, const struct item *item, void *file)
{
    static const struct setting table[] = {
        {"nonce", read_boolean, offsetof(struct policy, dpop_nonce)},
        {0},
    };
    return read_section(reader, item, table, policy_of(file));
}

static bool read_registration_mode(struct reader *reader, const struct item *item, void *target)
{
    size_t index = 0;
    bool valid = reader_choose(reader, item, "open allowlist closed", &index);
    *(enum registration_mode *)target = (enum registration_mode)index;
    return valid;
}

static bool read_registration(struct reader *reader, const struct item *item, void *file)
{
    static const struct setting table[] = {
        {"mode", read_registration_mode, offsetof(struct registration_settings, mode)},
        {"redirectHosts", read_redirect_hosts,
         offsetof(struct registration_settings, redirect_hosts)},
        {0},
    };
    struct registration_settings *settings = &policy_of(file)->registration;
    if (!read_section(reader, item, table, settings))
        return false;
    if (settings->mode == REGISTRATION_OPEN && settings->redirect_hosts.items)
        return reader_fail(reader, item->key, "\"redirectHosts\" needs \"mode\": \"allowlist\"");
    return true;
}

static bool read_pinned(struct reader *reader, const struct item *item, void *target)
{
    struct item *documents = NULL;
    size_t count = 0;
    if (!reader_members(reader, item, &documents, &count))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!span_is(span_get(documents[i].value, "client_id"), documents[i].name))
            return reader_fail(reader, documents[i].value,
                               "a pinned document is an object whose client_id is its key, \"%s\"",
                               documents[i].name);
    json_error_t problem;
    json_t *pinned =
        json_loadb(item->value.data, item->value.length, JSON_REJECT_DUPLICATES, &problem);
    *(const json_t **)target = arena_json(reader->arena, pinned);
    if (!pinned)
        return reader_fail(reader, item->value, "in \"pinned\": %s", problem.text);
    for (size_t i = 0; i < count; i++) {
        const char *url = documents[i].name;
        const char *flaw = cimd_pin_problem(reader->arena, url, json_object_get(pinned, url));
        if (flaw)
            return reader_fail(reader, documents[i].value,
                               "the pinned document \"%s\" cannot be used: %s", url, flaw);
    }
    return true;
}

static bool read_cimd(struct reader *reader, const struct item *item, void *file)
{
    static const struct setting table[] = {
        {"enabled", read_boolean, offsetof(struct cimd_settings, enabled)},
        {"allowHosts", read_hosts, offsetof(struct cimd_settings, allow_hosts)},
        {"denyHosts", read_hosts, offsetof(struct cimd_settings, deny_hosts)},
        {"pinned", read_pinned, offsetof(struct cimd_settings, pinned)},
        {0},
    };
    return read_section(reader, item, table, &policy_of(file)->cimd);
}

static bool read_outbound(struct reader *reader, const struct item *item, void *file)
{
    static const struct setting table[] = {
        {"caFile", read_path, offsetof(struct outbound_settings, ca_file)},
        {"allowPrivate", read_ranges, offsetof(struct outbound_settings, allow_private)},
        {"proxy", read_proxy, offsetof(struct outbound_settings, proxy)},
        {"proxyResolves", read_proxied_hosts, offsetof(struct outbound_settings, proxy_resolves)},
        {0},
    };
    return read_section(reader, item, table, &policy_of(file)->outbound);
}

static bool check_ranges(struct reader *reader, const struct item *item,
                         const struct limits *limits)
{
    for (const struct limit_definition *limit = limit_definitions; limit->key; limit++) {
        int64_t value = limit_value(limits, limit);
        if (value < limit->minimum || value > limit->maximum)
            return reader_fail(reader, span_get(item->value, limit->key),
                               "\"%s\" takes a whole number from %lld to %lld", limit->key,
                               (long long)limit->minimum, (long long)limit->maximum);
    }
    return true;
}

static bool read_limits(struct reader *reader, const struct item *item, void *file)
{
    struct setting table[sizeof(struct limits) / sizeof(int64_t) + 1] = {{0}};
    for (size_t i = 0; limit_definitions[i].key; i++)
        table[i] =
            (struct setting){limit_definitions[i].key, read_positive, limit_definitions[i].offset};
    struct limits *limits = &policy_of(file)->limits;
    return read_section(reader, item, table, limits) && check_ranges(reader, item, limits);
}

static bool read_tls(struct reader *reader, const struct item *item, void *target)
{
    static const struct setting table[] = {
        {"cert", read_path, offsetof(struct tls_files, certificate)},
        {"key", read_path, offsetof(struct tls_files, key)},
        {0},
    };
    return read_section(reader, item, table, target);
}

static bool read_log_format(struct reader *reader, const struct item *item, void *target)
{
    size_t index = 0;
    bool valid = reader_choose(reader, item, "text json", &index);
    *(bool *)target = index == 1;
    return valid;
}

/* Absolute, since it is recorded for commands that run in other folders. */
static bool read_vault_key_file(struct reader *reader, const struct item *item, void *file)
{
    const char **path = &policy_of(file)->vault_key_file;
    char directory[PATH_MAX];
    if (!read_path(reader, item, path))
        return false;
    if (**path != '/' && getcwd(directory, sizeof directory))
        *path = arena_format(reader->arena, "%s/%s", directory, *path);
    return true;
}

/* A client's own file may have a "database" of another shape. */
static bool read_database(struct reader *reader, const struct item *item, void *target)
{
    if (span_text(reader->arena, item->value))
        return read_text(reader, item, target);
    reader_warn(reader, item->key, "\"database\" is ignored, since it is not a URL");
    return true;
}

static const struct setting top_level[] = {
    {"publicUrl", read_text, offsetof(struct config_file, public_url)},
    {"listen", read_text, offsetof(struct config_file, listen)},
    {"database", read_database, offsetof(struct config_file, database)},
    {"tls", read_tls, offsetof(struct config_file, tls)},
    {"acme", read_acme, offsetof(struct config_file, acme)},
    {"logFormat", read_log_format, offsetof(struct config_file, json_log)},
    {"logRequests", read_boolean, offsetof(struct config_file, log_requests)},
    {"drainSeconds", read_count, offsetof(struct config_file, drain_seconds)},
    {"shutdownSeconds", read_shutdown_seconds, 0},
    {"trustedProxies", read_trusted_proxies, 0},
    {"allowedOrigins", read_allowed_origins, 0},
    {"issParameter", read_iss_parameter, 0},
    {"deviceGrant", read_device_grant, 0},
    {"tokens", read_tokens, 0},
    {"dpop", read_dpop, 0},
    {"registration", read_registration, 0},
    {"cimd", read_cimd, 0},
    {"outbound", read_outbound, 0},
    {"sso", read_item, offsetof(struct config_file, sso)},
    {"secondFactor", read_second_factor, 0},
    {"limits", read_limits, 0},
    {"metrics", read_metrics, 0},
    {"vaultKeyFile", read_vault_key_file, 0},
    {"allow", read_default_allow, offsetof(struct config_file, defaults)},
    {"initialScopes", read_default_initial_scopes, offsetof(struct config_file, defaults)},
    {"sandbox", read_default_sandbox, 0},
    {"streamAfterMs", read_count, offsetof(struct config_file, streams.stream_after_ms)},
    {"pollAfterMs", read_count, offsetof(struct config_file, streams.poll_after_ms)},
    {"mcpServers", read_elsewhere, 0},
    {"servers", read_elsewhere, 0},
    {"context_servers", read_elsewhere, 0},
    {"mcp", read_mcp_section, 0},
    {"allowMCPServers", read_elsewhere, 0},
    {"excludeMCPServers", read_elsewhere, 0},
    {"allowedMcpServers", read_elsewhere, 0},
    {"deniedMcpServers", read_elsewhere, 0},
    {"disabledMcpServers", read_elsewhere, 0},
    {"disabledMcpjsonServers", read_elsewhere, 0},
    {"resources", read_item, offsetof(struct config_file, resources)},
    {"inputs", NULL, 0},
    {"$schema", NULL, 0},
    {"server", NULL, 0}, /* OpenCode's own port, and no misspelling of "servers" */
    {0},
};

/* Services are read last, since they inherit from keys that may come after them. */
static bool read_services(struct reader *reader, struct config_file *file)
{
    struct item *resources = NULL;
    size_t resource_count = 0;
    if (file->resources.name &&
        !reader_members(reader, &file->resources, &resources, &resource_count))
        return false;
    file->declares_services = file->servers.name || file->resources.name;
    file->drafts =
        arena_array(reader->arena, file->entry_count + resource_count, sizeof *file->drafts);
    for (size_t i = 0; i < file->entry_count; i++) {
        const struct item *entry = &file->entries[i];
        bool is_off = false;
        if (!restrictions_check_server(reader, entry, &is_off))
            return false;
        if (is_off)
            continue;
        struct service_draft *draft = &file->drafts[file->draft_count++];
        if (!service_read(reader, entry, &file->streams, draft))
            return false;
        restrictions_exclude_tools(reader, entry, &draft->service);
    }
    for (size_t i = 0; i < resource_count; i++)
        if (!resource_read(reader, &resources[i], &file->drafts[file->draft_count++]))
            return false;
    return true;
}

bool config_file_read(const char *path, struct policy *policy, const struct log *log,
                      struct config_file *file, struct error *error)
{
    *file = (struct config_file){.policy = policy, .streams = {DEFAULT_STREAM_AFTER_MS, 0}};
    file->drain_seconds = DEFAULT_DRAIN_SECONDS;
    if (!path)
        return true;
    struct reader *reader = &file->reader;
    *reader = (struct reader){.arena = &policy->arena, .path = path, .log = log, .error = error};
    struct item root = {.name = "the configuration", .value = reader_open(reader)};
    return root.value.data && servers_find(reader, &root, top_level, file) &&
           servers_fill_rest(reader, &root, top_level, file) && read_services(reader, file) &&
           sso_read(reader, file);
}
