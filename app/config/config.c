/* Applies the command line on top of the file, and makes the checks that need both. */
#include "app/config/config.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "app/config/access.h"
#include "app/config/bundle.h"
#include "app/config/connection.h"
#include "app/config/file.h"
#include "app/config/restrictions.h"
#include "app/config/sandbox.h"
#include "app/config/service.h"
#include "core/base/json.h"
#include "core/base/memory.h"
#include "store/store.h"

#define DEFAULT_LISTEN "127.0.0.1:8750"
#define ACME_LISTEN ":443"

/* The first segments of our own routes. */
static const char reserved_segments[] = ".well-known authorize token register revoke introspect "
                                        "jwks.json login logout setup account admin healthz "
                                        "metrics assets lab consent invite sso";

/* Routes that are newer than the setting "path", and so give way to a service. */
static const char yielding_paths[] = "/par /device /device_authorization /reset";

static bool check_public_url(struct config *config, struct error *error)
{
    struct arena *arena = &config->policy->arena;
    const char *given = config->public_url;
    struct url url;
    if (!given)
        return url_host_is_loopback(config->listen.host) ||
               error_set(error,
                         "listening on %s needs --public-url, the https address at which clients "
                         "reach this server",
                         config->listen.host);
    if (!url_parse(arena, given, &url) ||
        !(text_equal(url.scheme, "https") || text_equal(url.scheme, "http")))
        return error_set(error, "the public URL \"%s\" is not like https://mcp.example.com", given);
    config->public_url = url_origin(arena, &url);
    if (!url_is_origin(&url))
        return error_set(error, "the public URL \"%s\" must be a bare origin, such as %s", given,
                         config->public_url);
    if (text_equal(url.scheme, "http") && (config->tls_key || !url_host_is_loopback(url.host)))
        return error_set(error,
                         "the public URL \"%s\" must be https; only loopback, without "
                         "--tls-cert, may use http",
                         given);
    return true;
}

static bool apply_database(const struct config_options *options, const struct config_file *file,
                           struct config *config, struct error *error)
{
    config->database = arena_string(&config->policy->arena,
                                    options->database ? options->database : file->database);
    if (!config->database)
        return true;
    if (!store_is_database_url(config->database))
        return error_set(error, "the database is not a URL like " STORE_URL_EXAMPLE);
    return !acme_is_wanted(options, file) ||
           error_set(error, "ACME does not go with --database (\"database\"), since TLS ends at "
                            "the balancer; let the balancer obtain the certificate");
}

const char *config_peek(struct arena *arena, const char *file, const char *key,
                        const struct log *log)
{
    struct stat status;
    if (!file || stat(file, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    struct error ignored;
    struct reader reader = {.arena = arena, .path = file, .log = log, .error = &ignored};
    struct slice root = reader_open(&reader);
    return root.data ? span_text(arena, span_get(root, key)) : NULL;
}

static bool apply_addresses(const struct config_options *options, struct config_file *file,
                            struct config *config, struct error *error)
{
    struct arena *arena = &config->policy->arena;
    const char *listen = options->listen ? options->listen : file->listen;
    config->public_url = options->public_url ? options->public_url : file->public_url;
    config->tls_certificate = arena_string(
        arena, options->tls_certificate ? options->tls_certificate : file->tls.certificate);
    config->tls_key = arena_string(arena, options->tls_key ? options->tls_key : file->tls.key);
    if (!config->tls_certificate != !config->tls_key)
        return error_set(error, "TLS needs both a certificate (--tls-cert) and a key (--tls-key)");
    bool uses_acme = acme_is_wanted(options, file);
    if (uses_acme && !acme_apply(options, file, listen != NULL, config, error))
        return false;
    if (!listen)
        listen = uses_acme ? ACME_LISTEN : DEFAULT_LISTEN;
    return listen_address_parse(arena, listen, &config->listen, error) &&
           check_public_url(config, error);
}

static bool is_relative_path(const char *word)
{
    const char *equals = strchr(word, '=');
    const char *path = equals ? equals + 1 : word;
    return slice_starts_with(slice_of(path), "./") || slice_starts_with(slice_of(path), "../") ||
           (path[0] != '/' && access(path, F_OK) == 0);
}

/*
 * `serve -- server .` serves different files in each working directory, so with a relative path
 * that directory is part of the backend's identity.
 */
static struct strings identify_backend(const struct config_options *options, struct arena *arena)
{
    const char **parts = arena_array(arena, 2, sizeof *parts);
    size_t count = 0;
    parts[count++] = options->upstream ? arena_string(arena, options->upstream)
                                       : strings_join(arena, options->command, "\x1f");
    bool is_relative = false;
    for (size_t i = 0; i < options->command.count; i++)
        is_relative |= is_relative_path(options->command.items[i]);
    char *directory = is_relative ? realpath(".", NULL) : NULL;
    if (directory)
        parts[count++] = arena_string(arena, directory);
    free(directory);
    return (struct strings){parts, count};
}

static bool add_command_line_service(const struct config_options *options,
                                     const struct config_file *file, struct config *config,
                                     struct service_draft *draft, struct error *error)
{
    struct arena *arena = &config->policy->arena;
    bool is_notes = !options->command.count && !options->upstream;
    const char *name = options->name ? options->name : is_notes ? "notes" : "mcp";
    if (options->command.count && options->upstream)
        return error_set(error, "give either --upstream or a command after --, not both");
    if (!text_equal(name, service_name_derive(arena, name)))
        return error_set(error,
                         "--name \"%s\" may have only letters, digits, \".\", \"_\" and "
                         "\"-\", and starts and ends with a letter or a digit",
                         name);

    service_draft_start(draft, arena, arena_string(arena, name), &file->streams);
    if (!options->bundle)
        draft->service.path = "/mcp";
    draft->allow_data_access = options->allow_data_access;
    struct reader reader = file->reader;
    if (reader.path)
        restrictions_exclude_tools(&reader, &(struct item){.name = name}, &draft->service);
    if (!options->name && !is_notes)
        config->unnamed_backend = identify_backend(options, arena);
    return is_notes || backend_from_command_line(arena, options->command, options->upstream,
                                                 &draft->service.backend, error);
}

static bool apply_allow(const struct config_options *options, const struct log *log,
                        struct arena *arena, struct service *service, struct error *error)
{
    if (!options->allow.count)
        return true;
    if (service->restricted)
        log_warning(log, "--allow replaces the \"allow\" of service \"%s\"", service->name);
    service->restricted = true;
    service->allow = strings_split(arena, strings_join(arena, options->allow, " "));
    for (size_t i = 0; i < service->allow.count; i++) {
        const char *problem = allow_entry_problem(service->allow.items[i]);
        if (problem)
            return error_set(error, "--allow \"%s\": %s", service->allow.items[i], problem);
    }
    return true;
}

/*
 * Only services that are hosted elsewhere have a URL at this point. If two shared one, a client
 * could never name the second.
 */
static bool is_same_resource(const struct service *a, const struct service *b)
{
    return a->url && b->url && service_is_resource(a, b->url);
}

static bool check_name_and_path(struct arena *arena, const struct service *services, size_t index,
                                const struct log *log, struct error *error)
{
    const struct service *service = &services[index];
    for (const struct service *other = services; other < service; other++) {
        if (slice_is_caseless(slice_of(other->name), service->name))
            return error_set(error, "two services would both be named \"%s\"; rename one",
                             service->name);
        if (text_equal(other->path, service->path) || is_same_resource(other, service))
            return error_set(error, "the services \"%s\" and \"%s\" are both at %s", other->name,
                             service->name, service->path ? service->path : service->url);
    }
    struct slice rest = slice_after(slice_of(service->path), 1);
    struct slice segment;
    if (slice_next(&rest, '/', &segment) && !slice_is(rest, "mcp") &&
        strings_contain(strings_split(arena, reserved_segments), arena_text(arena, segment)))
        return error_set(error, "the path %s of service \"%s\" belongs to postern itself",
                         service->path, service->name);
    if (service->path && strings_contain(strings_split(arena, yielding_paths), service->path))
        log_warning(log, "service \"%s\" is at %s, so postern's own %s does not work",
                    service->name, service->path, service->path);
    return true;
}

static bool apply_services(const struct config_options *options, const struct config_file *file,
                           const struct log *log, struct config *config, struct error *error)
{
    struct policy *policy = config->policy;
    struct arena *arena = &policy->arena;
    size_t own = options->command.count || options->upstream || !file->declares_services;
    size_t count = own + file->draft_count;
    struct service_draft *drafts = arena_array(arena, count + 1, sizeof *drafts);
    if (file->overlooked && !options->command.count && !options->upstream && !file->draft_count)
        return error_set(error, "%s", file->overlooked);
    if (options->name && !own)
        return error_set(error, "--name is for a command after --, or for --upstream");
    if (own && !add_command_line_service(options, file, config, drafts, error))
        return false;
    if (!count)
        return error_set(error, "%s has no service that is enabled", options->file);
    for (size_t i = 0; i < file->draft_count; i++)
        drafts[own + i] = file->drafts[i];
    count += options->bundle && bundle_for_flag(file, &drafts[count]);

    policy->services = config->services = arena_array(arena, count, sizeof *config->services);
    policy->service_count = count;
    for (size_t i = 0; i < count; i++) {
        const struct service_draft *draft = &drafts[i];
        struct service *service = &config->services[i];
        *service = service_with_defaults(draft, &file->defaults);
        if (!apply_allow(options, log, arena, service, error) ||
            !check_name_and_path(arena, config->services, i, log, error) ||
            !sandbox_apply_default(options, file, service, error) ||
            (!draft->allow_data_access && !service->backend.sandbox.enabled &&
             !backend_check_data_access(service, options, policy->vault_key_file, i < own, error)))
            return false;
    }
    for (size_t i = 0; i < count; i++)
        if (drafts[i].service.backend.kind == BACKEND_BUNDLE &&
            !bundle_complete(file, &drafts[i], log, &config->services[i], error))
            return false;
    return true;
}

/* The file without its layout, and without the keys that each replica may set in its own way. */
static const char *describe_file(const struct config_file *file)
{
    static const char *const own_keys[] = {"listen", "tls", "database"};
    struct arena *arena = &file->policy->arena;
    struct slice text = file->reader.root;
    json_t *root = text.data ? json_loadb(text.data, text.length, 0, NULL) : NULL;
    if (!root)
        return text.data ? arena_text(arena, text) : "{}";
    for (size_t i = 0; i < COUNT_OF(own_keys); i++)
        json_object_del(root, own_keys[i]);
    const char *description = json_text(arena, root, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(root);
    return description;
}

bool config_load(const struct config_options *options, const struct log *log, struct config *config,
                 struct error *error)
{
    *config = (struct config){.policy = policy_new()};
    struct config_file file;
    if (config_file_read(options->file, config->policy, log, &file, error) &&
        apply_database(options, &file, config, error) &&
        apply_addresses(options, &file, config, error) &&
        apply_services(options, &file, log, config, error) &&
        sandbox_complete(options, &file, config, error) &&
        connections_complete(options, config, error)) {
        config->shared_file = describe_file(&file);
        config->json_log = file.json_log;
        config->drain_seconds = file.drain_seconds;
        config->log_requests = options->log_requests || file.log_requests;
        return true;
    }
    policy_release(config->policy);
    *config = (struct config){0};
    return false;
}

void config_resolve_urls(struct config *config)
{
    struct policy *policy = config->policy;
    struct arena *arena = &policy->arena;
    const char *url = config->public_url;
    if (!url)
        url = arena_format(arena, "%s://%s:%d", config->tls_key ? "https" : "http",
                           config->listen.host, config->listen.port);
    url_parse(arena, url, &policy->public_url);
    policy->issuer = url_origin(arena, &policy->public_url);
    policy->https = text_equal(policy->public_url.scheme, "https");
    for (size_t i = 0; i < policy->service_count; i++) {
        struct service *service = &config->services[i];
        if (service->path)
            service->url = arena_format(arena, "%s%s", policy->issuer, service->path);
        /* A grant for a bundle must not pass to another command under the same default name. */
        bool has_first = i == 0 || service_member_named(service, policy->services[0].name);
        struct strings backend = has_first ? config->unnamed_backend : (struct strings){0};
        service->binding = service_binding(arena, service->name, service->url, backend);
        service->identity = service_binding(arena, service->name, "", backend);
        service->backend.sandbox.home_name =
            backend.count ? arena_format(arena, "%s-%.8s", service->name, service->identity)
                          : service->name;
        service->backend.fingerprint = backend_fingerprint(arena, service);
    }
}

struct slice config_shared_settings(const struct config *config, struct arena *arena)
{
    const struct policy *policy = config->policy;
    const char **lines = arena_array(arena, policy->service_count + 1, sizeof *lines);
    for (size_t i = 0; i < policy->service_count; i++) {
        struct service service = policy->services[i];
        service.backend.sandbox.readable = NULL; /* which depends on the machine's files */
        lines[i] =
            arena_format(arena, "%s %s %s", service.binding, backend_fingerprint(arena, &service),
                         strings_join(arena, service.allow, " "));
    }
    lines[policy->service_count] = config->shared_file;
    return slice_of(strings_join(arena, (struct strings){lines, policy->service_count + 1}, "\n"));
}
