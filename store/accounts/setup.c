#include "store/accounts/setup.h"

#include "core/base/encoding.h"
#include "store/accounts/user_row.h"

#include <inttypes.h>

struct setup {
    const struct digest *hash;
    int64_t seconds;
    struct arena *arena;
    struct user *user;
    const struct sealer *sealer;
    const char *token;
};

static enum store_result replace_token(struct database *database, const struct digest *hash,
                                       int64_t expires_at)
{
    int64_t added = sql_changes(database,
                                "INSERT INTO setup_record (id, hash, expires_at)"
                                " SELECT 1, ?1, ?2 WHERE NOT EXISTS (SELECT 1 FROM user_record)"
                                " ON CONFLICT (id) DO UPDATE SET hash = ?1, expires_at = ?2",
                                SQL_VALUES(sql_digest(hash), sql_integer(expires_at)));
    return added > 0 ? STORE_OK : STORE_CONFLICT;
}

static enum store_result open_setup(struct database *database, void *context)
{
    const struct setup *setup = context;
    return replace_token(database, setup->hash, sql_now(database) + setup->seconds);
}

enum store_result store_open_setup(struct store *store, const struct digest *hash, int64_t seconds)
{
    return store_write(store, open_setup, &(struct setup){.hash = hash, .seconds = seconds});
}

static enum store_result check_setup(struct database *database, void *context)
{
    const struct setup *setup = context;
    int64_t found =
        sql_scalar(database, "SELECT 1 FROM setup_record WHERE hash = ?1 AND expires_at > ?2",
                   SQL_VALUES(sql_digest(setup->hash), sql_integer(sql_now(database))));
    return found ? STORE_OK : STORE_NOT_FOUND;
}

enum store_result store_check_setup(struct store *store, const struct digest *hash)
{
    return store_read(store, check_setup, &(struct setup){.hash = hash});
}

/* Sets the token, and returns its hash. */
static struct digest derive_token(struct setup *setup, int64_t expires_at)
{
    struct digest mac = sealer_mac(setup->sealer, "setup link",
                                   slice_of(arena_format(setup->arena, "%" PRId64, expires_at)));
    setup->token = base64url_text(setup->arena, digest_slice(&mac));
    return digest_of(slice_of(setup->token));
}

static enum store_result share_setup(struct database *database, void *context)
{
    struct setup *setup = context;
    int64_t earlier = sql_scalar(database, "SELECT expires_at FROM setup_record", NULL);
    struct digest hash = derive_token(setup, earlier);
    if (check_setup(database, &(struct setup){.hash = &hash}) == STORE_OK)
        return STORE_OK;
    /* A token that was ended within this second must not come back. */
    int64_t expires_at = sql_now(database) + setup->seconds;
    if (expires_at <= earlier)
        expires_at = earlier + 1;
    hash = derive_token(setup, expires_at);
    return replace_token(database, &hash, expires_at);
}

enum store_result store_share_setup(struct store *store, struct arena *arena,
                                    const struct sealer *sealer, int64_t seconds,
                                    const char **token)
{
    struct setup setup = {.seconds = seconds, .arena = arena, .sealer = sealer};
    enum store_result result = store_write(store, share_setup, &setup);
    *token = setup.token;
    return result;
}

static enum store_result finish_setup(struct database *database, void *context)
{
    const struct setup *setup = context;
    enum store_result result = check_setup(database, context);
    return result == STORE_OK ? sql_add_user(database, setup->arena, setup->user) : result;
}

enum store_result store_finish_setup(struct store *store, struct arena *arena,
                                     const struct digest *hash, struct user *user)
{
    struct setup setup = {.hash = hash, .arena = arena, .user = user};
    return store_write(store, finish_setup, &setup);
}
