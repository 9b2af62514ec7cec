#include "app/config/connection.h"

#include "app/config/oauth.h"
#include "app/config/service.h"
#include "core/base/suggest.h"
#include "store/vault/vault.h"

#include <string.h>

static bool collect_secrets(struct reader *reader, const struct item *object,
                            const struct user_pair *pairs, size_t count,
                            struct secret_setting *secrets, struct connection_settings *connection)
{
    for (size_t i = 0; i < count; i++) {
        for (const struct secret_use *use = pairs[i].secrets; use; use = use->next) {
            struct slice at = span_get(object->value, pairs[i].name);
            size_t length = strspn(use->name, NAME_CHARACTERS);
            if (!length || length > NAME_BYTES_MAX || use->name[length])
                return reader_fail(reader, at,
                                   "the name in ${secret:%s} must be 1 to %d letters, digits, "
                                   "\".\", \"_\" or \"-\"",
                                   use->name, NAME_BYTES_MAX);
            if (connection_secret_named(connection, use->name))
                continue;
            if (connection->secret_count == SECRETS_MAX)
                return reader_fail(reader, at, "a service has at most %d secrets", SECRETS_MAX);
            secrets[connection->secret_count++].name = use->name;
        }
    }
    return true;
}

static bool refuse_unused(struct reader *reader, const struct item *member,
                          const struct connection_settings *connection)
{
    struct suggestion suggestion = {.typed = member->name};
    for (size_t i = 0; i < connection->secret_count; i++)
        suggestion_consider(&suggestion, connection->secrets[i].name);
    if (suggestion.nearest)
        return reader_fail(reader, member->key, "nothing uses ${secret:%s}; did you mean \"%s\"?",
                           member->name, suggestion.nearest);
    return reader_fail(reader, member->key,
                       "nothing uses ${secret:%s}; write that in \"env\" or \"headers\"",
                       member->name);
}

static bool describe_secrets(struct reader *reader, const struct item *item,
                             struct secret_setting *secrets,
                             const struct connection_settings *connection)
{
    static const struct setting table[] = {
        {"label", read_text, offsetof(struct secret_setting, label)},
        {"help", read_text, offsetof(struct secret_setting, help)},
        {0},
    };
    struct item *members = NULL;
    size_t count = 0;
    if (item->name && !reader_members(reader, item, &members, &count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct secret_setting *used = connection_secret_named(connection, members[i].name);
        if (!used)
            return refuse_unused(reader, &members[i], connection);
        const char *where = arena_format(reader->arena, "secret \"%s\"", used->name);
        if (!reader_fill(reader, &members[i], table, &secrets[used - secrets], where))
            return false;
    }
    return true;
}

/* The arguments count: with a launcher such as npx, they are what names the program. */
static const char *destination_of(struct arena *arena, const struct backend_settings *backend)
{
    struct url url;
    const char **words = arena_array(arena, backend->argument_count, sizeof *words);
    for (size_t i = 0; i < backend->argument_count; i++)
        words[i] = user_text_expand(arena, backend->arguments[i], "${user}");
    bool has_origin = backend->url && url_parse(arena, backend->url, &url);
    return service_binding(arena, "destination", has_origin ? url_origin(arena, &url) : "",
                           (struct strings){words, backend->argument_count});
}

bool connection_read(struct reader *reader, const struct item *entry,
                     const struct backend_items *items, struct expansion *expansion,
                     struct backend_settings *backend)
{
    struct connection_settings *connection = &backend->connection;
    struct secret_setting *secrets = arena_array(reader->arena, SECRETS_MAX, sizeof *secrets);
    connection->secrets = secrets;
    if (items->oauth.name && !oauth_read(reader, &items->oauth, expansion, backend))
        return false;
    if (expansion->stray_secret)
        return reader_fail(reader, entry->key, "service \"%s\": %s", entry->name,
                           expansion->stray_secret);
    if (!collect_secrets(reader, &items->environment, backend->environment,
                         backend->environment_count, secrets, connection) ||
        !collect_secrets(reader, &items->headers, backend->headers, backend->header_count, secrets,
                         connection) ||
        !describe_secrets(reader, &items->secrets, secrets, connection))
        return false;
    if (!connection->secret_count && !connection->oauth.enabled)
        return true;
    connection->destination = destination_of(reader->arena, backend);
    expansion->needs_user = true;
    return !backend->shared ||
           reader_fail(reader, items->isolation.value,
                       "a shared backend serves everybody, so it cannot have each user's own %s",
                       connection->secret_count ? "${secret:NAME}" : "\"oauth\"");
}

/* A service's own path wins over our routes, so it would hide the page. */
static bool check_route(const struct policy *policy, const struct service *service,
                        const char *path, struct error *error)
{
    const struct service *owner = policy_service_at(policy, path);
    return !owner || error_set(error,
                               "service \"%s\" needs the path %s for its connections, and service "
                               "\"%s\" is there; give that one another \"path\"",
                               service->name, path, owner->name);
}

static bool check_routes(struct policy *policy, const struct service *service, struct error *error)
{
    const char *page = arena_format(&policy->arena, CONNECT_PATH "%s", service->name);
    if (text_equal(page, CONNECT_CALLBACK_PATH))
        return error_set(error,
                         "a service with connections cannot be named \"%s\", since %s is where "
                         "upstreams send users back; rename it",
                         service->name, page);
    return check_route(policy, service, page, error) &&
           (!service->backend.connection.oauth.enabled ||
            (check_route(policy, service, CONNECT_CALLBACK_PATH, error) &&
             check_route(policy, service, OAUTH_CLIENT_PATH, error)));
}

bool connections_complete(const struct config_options *options, struct config *config,
                          struct error *error)
{
    struct policy *policy = config->policy;
    policy->has_own_vault_key_file = policy->vault_key_file != NULL;
    if (!policy->vault_key_file)
        policy->vault_key_file = vault_default_key_file(&policy->arena, options->data_directory);
    const struct service *storing = NULL;
    const struct service *undecided = NULL;
    for (size_t i = policy->service_count; i-- > 0;) {
        const struct service *service = &policy->services[i];
        const struct backend_settings *backend = &service->backend;
        if (backend->kind == BACKEND_STDIO && !backend->sandbox.given && !backend->run_as)
            undecided = service;
        if (backend->connection.destination && !check_routes(policy, storing = service, error))
            return false;
    }
    return !storing || !undecided ||
           error_set(error,
                     "service \"%s\" stores its users' credentials, and the command of service "
                     "\"%s\" could read them. Give that service, or the top level, \"sandbox\": "
                     "true; or give it \"runAs\"; or accept the risk with \"sandbox\": false",
                     storing->name, undecided->name);
}
