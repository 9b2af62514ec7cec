#include "mcp/backend/instance/connection.h"

#include "store/oauth/access.h"
#include "store/vault/values.h"

static bool has_connections(const struct pool *pool)
{
    return pool->backend->settings->connection.destination != NULL;
}

static void announce(struct isolation_group *group)
{
    for (size_t i = 0; i < CHANGE_KINDS; i++)
        watchers_note_change(&group->watchers, change_kinds[i].change);
    /* The failures may have come from a wrong key, and the new one deserves a launch at once. */
    group->failures = 0;
    group->retry_at = 0;
    backend_wake(group->backend, 0);
}

enum connection_state connection_follow(struct isolation_group *group)
{
    const struct backend *backend = group->backend;
    const char *user_id = buffer_text(&group->key); /* see backend_write_owner() */
    struct connection_status status;
    if (!has_connections(group->pool))
        return CONNECTION_PRESENT;
    if (store_connection_status(backend->all->environment->store, user_id, backend->service,
                                &status) != STORE_OK)
        return CONNECTION_UNKNOWN;
    if (status.stamp != group->connection_stamp)
        announce(group);
    group->connection_stamp = status.stamp;
    return status.is_complete ? CONNECTION_PRESENT : CONNECTION_MISSING;
}

enum connection_state connection_of_caller(struct pool *pool, const struct caller *caller)
{
    return has_connections(pool) ? connection_follow(isolation_group_get(pool, &caller->principal))
                                 : CONNECTION_PRESENT;
}

bool connection_is_current(const struct instance *instance)
{
    return instance->connection_stamp == instance->group->connection_stamp;
}

static bool read_secrets(struct instance *instance, const struct vault *vault, struct error *error)
{
    const struct service *service = instance->backend->service;
    const struct connection_settings *settings = &service->backend.connection;
    struct connection connection = connection_of(instance->principal->user_id, service);
    struct arena *arena = &instance->secrets_arena;
    instance->hidden = (struct hidden){0};
    arena_free(arena);
    const char **values = arena_array(arena, settings->secret_count, sizeof *values);
    for (size_t i = 0; i < settings->secret_count; i++) {
        struct connection_value secret = {.name = settings->secrets[i].name};
        if (store_connection_read(vault, arena, &connection, &secret) != STORE_OK)
            return error_set(error, "the stored secret \"%s\" cannot be read", secret.name);
        values[i] = secret.value.data;
    }
    instance->hidden = hidden_new(arena, (struct strings){values, settings->secret_count});
    return true;
}

bool connection_load_secrets(struct instance *instance, struct error *error)
{
    const struct backend *backend = instance->backend;
    const struct mcp_environment *environment = backend->all->environment;
    if (!has_connections(instance->pool))
        return true;
    struct arena arena = {0};
    const struct vault *vault =
        vault_open(environment->store, &arena, backend->all->policy->vault_key_file, error);
    if (!vault) {
        log_error(environment->log, "%s: %s", backend->service->name, error->message);
        error_set(error, VAULT_PROBLEM_FOR_USERS);
    }
    bool loaded = vault && read_secrets(instance, vault, error);
    arena_free(&arena);
    return loaded;
}

static bool follow_all(struct list *groups)
{
    bool known = true;
    LIST_EACH (link, groups)
        known &= connection_follow(CONTAINER_OF(link, struct isolation_group, link)) !=
                 CONNECTION_UNKNOWN;
    return known;
}

bool connections_tick(struct pool *pool)
{
    int64_t epoch;
    if (!has_connections(pool))
        return false;
    if (store_access_epoch(pool->backend->all->environment->store, &epoch) == STORE_OK &&
        epoch != pool->connections_epoch && follow_all(&pool->busy_groups) &&
        follow_all(&pool->dormant_groups))
        pool->connections_epoch = epoch;
    LIST_EACH (link, &pool->instances) {
        struct instance *instance = CONTAINER_OF(link, struct instance, in_pool);
        if (instance->state == INSTANCE_ENDED || connection_is_current(instance) ||
            (instance->channel && instance->channel->is_authorizing))
            continue;
        if (instance->group->connection_stamp == 0)
            instance_end(instance, "its user has disconnected");
        else if (instance_is_idle(instance))
            instance_end(instance, "its user's connection was changed");
    }
    return pool->groups.count > 0;
}
