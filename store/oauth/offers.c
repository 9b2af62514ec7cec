#include "store/oauth/offers.h"

#include "core/base/text.h"
#include "store/sql/sql.h"

struct offer_request {
    struct offer offer;
    struct strings names;
    struct arena *arena;
    const char **scope;
};

static enum store_result note_offer(struct database *database, void *context)
{
    const struct offer_request *request = context;
    const struct offer *offer = &request->offer;
    for (size_t i = 0; i < request->names.count; i++)
        sql_run(database,
                "INSERT INTO offer_record (user_id, client_id, service, scope)"
                " SELECT u.id, c.client_id, ?3, ?4 FROM user_record u, client_record c"
                " WHERE u.id = ?1 AND c.client_id = ?2 ON CONFLICT DO NOTHING",
                SQL_VALUES(sql_text(offer->user_id), sql_text(offer->client_id),
                           sql_text(offer->bundle), sql_text(request->names.items[i])));
    return STORE_OK;
}

void store_note_offer_later(struct store *store, const struct offer *offer, const char *scope)
{
    struct arena arena = {0};
    struct offer_request *request = arena_new(&arena, sizeof *request);
    request->offer.user_id = arena_string(&arena, offer->user_id);
    request->offer.client_id = arena_string(&arena, offer->client_id);
    request->offer.bundle = arena_string(&arena, offer->bundle);
    request->names = strings_split(&arena, scope);
    store_write_tracked(store, note_offer, request, &arena);
}

static enum store_result find_offered(struct database *database, void *context)
{
    const struct offer_request *request = context;
    const struct offer *offer = &request->offer;
    struct row *row = sql_first(
        database,
        "SELECT group_concat(scope, ' ') FROM offer_record"
        " WHERE user_id = ?1 AND client_id = ?2 AND service = ?3",
        SQL_VALUES(sql_text(offer->user_id), sql_text(offer->client_id), sql_text(offer->bundle)));
    *request->scope = row ? row_text(row, 0, request->arena) : NULL;
    return STORE_OK;
}

enum store_result store_find_offered(struct store *store, struct arena *arena,
                                     const struct offer *offer, const char **scope)
{
    return store_read_tracked(
        store, find_offered,
        &(struct offer_request){.offer = *offer, .arena = arena, .scope = scope});
}
