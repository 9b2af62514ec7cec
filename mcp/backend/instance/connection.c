#include "mcp/backend/instance/connection.h"

#include "mcp/rows/queries.h"
#include "store/vault/values.h"

static bool has_connections(const struct pool *pool)
{
    return pool->backend->settings->connection.destination != NULL;
}

static void announce(struct isolation_group *group)
{
    watchers_note_change(&group->watchers, ALL_CHANGES);
    /* The failures may have come from a wrong key, and the new one deserves a launch at once. */
    group->failures = 0;
    group->retry_at = 0;
    backend_wake(group->backend, 0);
}

enum connection_state connection_check(struct isolation_group *group, struct reading *reading)
{
    const struct backend *backend = group->backend;
    const char *user_id = buffer_text(&group->key); /* see backend_write_owner() */
    struct connection_status status;
    if (!has_connections(group->pool))
        return CONNECTION_PRESENT;
    if (reading_connection_status(reading, user_id, backend->policy, backend->service, &status) !=
        STORE_OK)
        return CONNECTION_UNKNOWN;
    if (reading->generation < group->connection_generation)
        return group->connection; /* a later reading has overtaken this one */
    if (status.stamp != group->connection_stamp && group->connection != CONNECTION_UNKNOWN)
        announce(group);
    group->connection_stamp = status.stamp;
    group->connection = status.is_complete ? CONNECTION_PRESENT : CONNECTION_MISSING;
    group->connection_generation = reading->generation;
    return group->connection;
}

enum connection_state connection_follow(struct isolation_group *group)
{
    struct reading reading = {.environment = group->backend->all->environment};
    reading.takes_last_epoch = true;
    enum connection_state state = connection_check(group, &reading);
    if (reading_is_waiting(&reading))
        state = group->connection;
    reading_end(&reading);
    if (state == CONNECTION_UNKNOWN)
        group->pool->connections_epoch = -1; /* so that the next tick reads it */
    return state;
}

bool connection_is_current(const struct instance *instance)
{
    return instance->connection_stamp == instance->group->connection_stamp;
}

/* What a launch needs of the vault. */
struct secrets {
    const char **values;
    const char *vault_problem; /* for administrators */
    const char *unreadable;    /* the name of a secret */
};

static enum store_result open_secrets(struct store *store, struct arena *arena,
                                      const struct query *query, void *row)
{
    const struct connection_settings *settings = &query->service->backend.connection;
    struct connection connection = connection_of(query->texts[0], query->service);
    struct secrets *secrets = row;
    struct arena vault_arena = {0};
    struct error error;
    const struct vault *vault = vault_open(store, &vault_arena, query->texts[1], &error);
    enum store_result result = vault ? STORE_OK : STORE_CONFLICT;
    if (!vault)
        secrets->vault_problem = arena_string(arena, error.message);
    secrets->values = arena_array(arena, settings->secret_count, sizeof *secrets->values);
    for (size_t i = 0; i < settings->secret_count && result == STORE_OK; i++) {
        struct connection_value secret = {.name = settings->secrets[i].name};
        result = store_connection_read(vault, arena, &connection, &secret);
        secrets->values[i] = secret.value.data;
        secrets->unreadable = result == STORE_OK ? NULL : arena_string(arena, secret.name);
    }
    arena_free(&vault_arena);
    return result;
}

static void secrets_arrived(struct reading *reading)
{
    pool_launch_soon(CONTAINER_OF(reading, struct instance, secrets_reading)->pool);
}

static enum store_result read_secrets(struct instance *instance, struct secrets *secrets)
{
    const struct backend *backend = instance->backend;
    struct reading *reading = &instance->secrets_reading;
    const struct query query = {
        .read = open_secrets,
        .row_size = sizeof *secrets,
        .texts = {instance->principal->user_id, backend->all->policy->vault_key_file},
        .policy = backend->policy,
        .service = backend->service,
    };
    reading->environment = backend->all->environment;
    reading->ready = secrets_arrived;
    reading->subject = instance->principal->user_id;
    reading->takes_last_epoch = reading->outlasts_failover = true;
    return reading_get(reading, &instance->secrets_arena, &query, secrets);
}

bool connection_awaits_secrets(struct instance *instance)
{
    if (has_connections(instance->pool) &&
        store_is_remote(instance->backend->all->environment->store))
        read_secrets(instance, &(struct secrets){0});
    return reading_is_waiting(&instance->secrets_reading);
}

bool connection_load_secrets(struct instance *instance, struct error *error)
{
    const struct backend *backend = instance->backend;
    if (!has_connections(instance->pool))
        return true;
    struct secrets secrets = {0};
    instance->hidden = (struct hidden){0};
    arena_free(&instance->secrets_arena);
    enum store_result result = read_secrets(instance, &secrets);
    reading_end(&instance->secrets_reading);
    if (secrets.vault_problem) {
        log_error(backend->all->environment->log, "%s: %s", backend->service->name,
                  secrets.vault_problem);
        return error_set(error, VAULT_PROBLEM_FOR_USERS);
    }
    if (secrets.unreadable)
        return error_set(error, "the stored secret \"%s\" cannot be read", secrets.unreadable);
    if (result != STORE_OK)
        return error_set(error, "postern's database does not answer");
    struct strings values = {secrets.values, backend->settings->connection.secret_count};
    instance->hidden = hidden_new(&instance->secrets_arena, values);
    return true;
}

static bool follow_all(struct list *groups, struct reading *reading)
{
    bool known = true;
    LIST_EACH (link, groups)
        known &= connection_check(CONTAINER_OF(link, struct isolation_group, link), reading) !=
                 CONNECTION_UNKNOWN;
    return known;
}

bool connections_tick(struct pool *pool)
{
    struct reading *reading = &pool->connections_reading;
    int64_t epoch;
    if (!has_connections(pool))
        return false;
    if (reading_epoch(reading, &epoch) == STORE_OK && epoch != pool->connections_epoch &&
        follow_all(&pool->busy_groups, reading) && follow_all(&pool->dormant_groups, reading))
        pool->connections_epoch = epoch;
    if (!reading_is_waiting(reading))
        reading_end(reading);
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
    return pool->groups.count > 0 || reading_is_waiting(reading);
}
