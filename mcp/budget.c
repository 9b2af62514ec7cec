#include "mcp/budget.h"

#include "core/base/list.h"
#include "core/base/map.h"

#include <stdlib.h>

/* Each user may hold this much whatever the others hold, so that they cannot shut anybody out. */
#define ASSURED_BYTES ((size_t)256 * 1024)

struct budget {
    size_t bytes;
    size_t limit;
    size_t limit_per_user;
    struct map by_holder;
    struct list shares;
};

struct share {
    struct link link;
    struct budget *budget;
    size_t bytes;
};

struct budget *budget_new(void)
{
    return memory_new(sizeof(struct budget));
}

void budget_configure(struct budget *budget, const struct limits *limits)
{
    budget->limit = (size_t)limits->held_bytes;
    budget->limit_per_user = (size_t)limits->held_bytes_per_user;
}

void budget_free(struct budget *budget)
{
    if (!budget)
        return;
    map_free(&budget->by_holder);
    for (struct link *link; (link = list_shift(&budget->shares));)
        free(CONTAINER_OF(link, struct share, link));
    free(budget);
}

struct share *budget_share(struct budget *budget, const struct principal *principal)
{
    struct slice key = SLICE("*");
    if (principal)
        key = slice_of(principal_account(principal));
    struct share *share = map_get(&budget->by_holder, key);
    if (!share) {
        share = memory_new(sizeof *share);
        share->budget = budget;
        map_put(&budget->by_holder, key, share);
        list_append(&budget->shares, &share->link);
    }
    return share;
}

enum room share_room(const struct share *share, size_t bytes)
{
    const struct budget *budget = share->budget;
    size_t total = share->bytes + bytes > ASSURED_BYTES ? budget->bytes : 0;
    if (share->bytes >= budget->limit_per_user)
        return ROOM_NONE_FOR_USER;
    if (total >= budget->limit)
        return ROOM_NONE_AT_ALL;
    bool is_ample = share->bytes <= budget->limit_per_user / 2 && total <= budget->limit / 2;
    return is_ample ? ROOM_AMPLE : ROOM_SCARCE;
}

const char *share_problem(const struct share *share, size_t bytes)
{
    enum room room = share_room(share, bytes);
    if (room == ROOM_NONE_FOR_USER)
        return "This account's open calls hold too much memory (limits.heldBytesPerUser)";
    if (room == ROOM_NONE_AT_ALL)
        return "The server's open calls hold too much memory (limits.heldBytes)";
    return NULL;
}

void holding_set(struct holding *holding, size_t bytes)
{
    if (bytes == holding->bytes)
        return;
    holding->share->bytes += bytes - holding->bytes;
    holding->share->budget->bytes += bytes - holding->bytes;
    holding->bytes = bytes;
}
