#include "mcp/rows/queries.h"

#include "store/mcp/sessions.h"

static enum store_result find_access(struct store *store, struct arena *arena,
                                     const struct query *query, void *row)
{
    return store_find_access(store, arena, &query->digest, row);
}

static struct query access_query(const struct digest *hash)
{
    return (struct query){find_access, sizeof(struct access), true, .digest = *hash};
}

enum store_result reading_find_access(struct reading *reading, struct arena *arena,
                                      const struct digest *hash, struct access *access)
{
    const struct query query = access_query(hash);
    return reading_get(reading, arena, &query, access);
}

void row_cache_forget_access(struct row_cache *cache, const struct digest *hash)
{
    const struct query query = access_query(hash);
    row_cache_forget(cache, &query);
}

static enum store_result find_grant_access(struct store *store, struct arena *arena,
                                           const struct query *query, void *row)
{
    return store_find_grant_access(store, arena, query->number, row);
}

/* A refresh moves the grant's latest expiry, and not the epoch. */
enum store_result reading_find_grant_access(struct reading *reading, struct arena *arena,
                                            int64_t grant_id, struct access *access)
{
    const struct query query = {find_grant_access, sizeof *access, false, .number = grant_id};
    return reading_get(reading, arena, &query, access);
}

static enum store_result has_grant(struct store *store, struct arena *arena,
                                   const struct query *query, void *row)
{
    (void)arena, (void)row;
    const struct principal principal = {.user_id = query->texts[0], .client_id = query->texts[1]};
    return store_has_grant(store, &principal, query->texts[2], query->texts[3]);
}

enum store_result reading_has_grant(struct reading *reading, const struct principal *principal,
                                    const char *binding, const char *service)
{
    const struct query query = {
        .read = has_grant,
        .follows_epoch = true,
        .texts = {principal->user_id, principal->client_id, binding, service},
    };
    return reading_get(reading, NULL, &query, NULL);
}

static enum store_result find_user(struct store *store, struct arena *arena,
                                   const struct query *query, void *row)
{
    return store_find_user_by_id(store, arena, query->texts[0], row);
}

enum store_result reading_find_user_by_id(struct reading *reading, struct arena *arena,
                                          const char *id, struct user *user)
{
    const struct query query = {find_user, sizeof *user, true, .texts = {id}};
    return reading_get(reading, arena, &query, user);
}

static enum store_result find_redirect_uris(struct store *store, struct arena *arena,
                                            const struct query *query, void *row)
{
    return store_client_redirect_uris(store, arena, query->texts[0], row);
}

enum store_result reading_client_redirect_uris(struct reading *reading, struct arena *arena,
                                               const char *client_id, struct strings *uris)
{
    const struct query query = {find_redirect_uris, sizeof *uris, false, .texts = {client_id}};
    return reading_get(reading, arena, &query, uris);
}

static enum store_result find_ended_session(struct store *store, struct arena *arena,
                                            const struct query *query, void *row)
{
    (void)arena, (void)row;
    return store_find_ended_session(store, query->texts[0]);
}

enum store_result reading_find_ended_session(struct reading *reading, const char *nonce)
{
    const struct query query = {.read = find_ended_session, .texts = {nonce}};
    return reading_get(reading, NULL, &query, NULL);
}

static enum store_result find_connection_status(struct store *store, struct arena *arena,
                                                const struct query *query, void *row)
{
    (void)arena;
    return store_connection_status(store, query->texts[0], query->service, row);
}

enum store_result reading_connection_status(struct reading *reading, const char *user_id,
                                            const struct policy *policy,
                                            const struct service *service,
                                            struct connection_status *status)
{
    const struct query query = {
        .read = find_connection_status,
        .row_size = sizeof *status,
        .follows_epoch = true,
        .texts = {user_id},
        .policy = policy,
        .service = service,
    };
    return reading_get(reading, NULL, &query, status);
}
