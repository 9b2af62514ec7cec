#include "mcp/backend/instance/eras.h"

#include "mcp/backend/instance/capabilities.h"
#include "mcp/backend/instance/instance.h"

enum era era_other(enum era era)
{
    return era == ERA_HANDSHAKE ? ERA_PER_REQUEST : ERA_HANDSHAKE;
}

bool eras_allow(const struct pool *pool, enum era era)
{
    const struct backend_settings *settings = pool->backend->settings;
    if (era == ERA_HANDSHAKE)
        return settings->eras != BACKEND_ERAS_PER_REQUEST;
    return settings->eras != BACKEND_ERAS_HANDSHAKE && !settings->sse_only;
}

static bool has_capabilities_that_cross(struct pool *pool, const struct caller *caller)
{
    buffer_clear(&pool->scratch);
    capabilities_write(&pool->scratch, NULL, caller, ERA_PER_REQUEST);
    return !slice_is(buffer_slice(&pool->scratch), "{}");
}

enum era eras_wanted(struct pool *pool, const struct caller *caller)
{
    /* A shared backend has one instance, and only in this era can that ask questions. */
    if (!caller || pool->backend->settings->shared)
        return ERA_PER_REQUEST;
    /* With no session, a server forgets at once what initialize said of the client. */
    if (pool->eras.stateless && has_capabilities_that_cross(pool, caller))
        return ERA_PER_REQUEST;
    return caller->era;
}

static bool is_available(const struct pool *pool, enum era era)
{
    return eras_allow(pool, era) && (!pool->eras.refused[era] || !eras_allow(pool, era_other(era)));
}

enum era eras_choose(const struct pool *pool, enum era wanted)
{
    return is_available(pool, wanted) ? wanted : era_other(wanted);
}

bool eras_match(const struct instance *instance, const struct caller *caller)
{
    struct pool *pool = instance->pool;
    return !is_available(pool, era_other(instance->era)) ||
           instance->wanted_era == eras_wanted(pool, caller);
}

void eras_note_spoken(struct eras *eras, enum era era)
{
    eras->spoken[era] = true;
    eras->refused[era] = false;
}

void eras_note_refused(struct eras *eras, enum era era)
{
    eras->spoken[era] = false;
    eras->refused[era] = true;
    eras->refused[era_other(era)] = false;
}

void eras_doubt(struct eras *eras)
{
    eras->spoken[ERA_HANDSHAKE] = eras->spoken[ERA_PER_REQUEST] = false;
    eras->old_sse = false;
    eras->version_offered = 0;
}
