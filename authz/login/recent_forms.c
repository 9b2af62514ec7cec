#include "authz/login/recent_forms.h"

#include "store/replicas/forms.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

#define OTHER_REPLICA_WAIT_MS 15000
#define OTHER_REPLICA_POLL_MS 50
#define REPLY_SECONDS 60
#define REPLIES_MAX 1024
#define REPLY_BYTES_MAX ((size_t)16 * 1024 * 1024) /* of all replies together */

struct kept_reply {
    struct link link;
    struct digest hash;
    char *user_id;
    int64_t kept_at;
    struct buffer bytes;
};

struct recent_forms {
    const struct clock *clock;
    struct store *store; /* if set, it holds the replies, and the claims of all replicas */
    pthread_mutex_t mutex;
    pthread_cond_t released;
    struct list claims;  /* at most one for each worker */
    struct list replies; /* oldest first */
    size_t reply_bytes;
};

struct recent_forms *recent_forms_new(const struct clock *clock)
{
    struct recent_forms *forms = memory_new(sizeof *forms);
    forms->clock = clock;
    pthread_mutex_init(&forms->mutex, NULL);
    pthread_cond_init(&forms->released, NULL);
    return forms;
}

void recent_forms_share(struct recent_forms *forms, struct store *store)
{
    forms->store = store;
}

static void drop_reply(struct recent_forms *forms, struct kept_reply *reply)
{
    list_remove(&reply->link);
    forms->reply_bytes -= reply->bytes.length;
    buffer_free(&reply->bytes);
    free(reply->user_id);
    free(reply);
}

void recent_forms_free(struct recent_forms *forms)
{
    LIST_EACH (link, &forms->replies)
        drop_reply(forms, CONTAINER_OF(link, struct kept_reply, link));
    pthread_cond_destroy(&forms->released);
    pthread_mutex_destroy(&forms->mutex);
    free(forms);
}

static const struct form_claim *find_claim(const struct recent_forms *forms,
                                           const struct digest *hash)
{
    LIST_EACH (link, &forms->claims) {
        const struct form_claim *claim = CONTAINER_OF(link, struct form_claim, link);
        if (digest_equal(&claim->hash, hash))
            return claim;
    }
    return NULL;
}

static bool may_wait_for(const struct form_claim *claim, enum lane holder)
{
    return claim->lane != LANE_PAGE || holder == LANE_PAGE;
}

static bool claim_here(struct recent_forms *forms, struct form_claim *claim)
{
    const struct form_claim *holder = NULL;
    pthread_mutex_lock(&forms->mutex);
    while ((holder = find_claim(forms, &claim->hash)) && may_wait_for(claim, holder->lane))
        pthread_cond_wait(&forms->released, &forms->mutex);
    if (holder)
        claim->lane = holder->lane;
    else
        list_append(&forms->claims, &claim->link);
    pthread_mutex_unlock(&forms->mutex);
    return !holder;
}

static void release_here(struct recent_forms *forms, struct form_claim *claim)
{
    pthread_mutex_lock(&forms->mutex);
    list_remove(&claim->link);
    pthread_cond_broadcast(&forms->released);
    pthread_mutex_unlock(&forms->mutex);
}

static bool claim_among_replicas(struct recent_forms *forms, struct form_claim *claim,
                                 enum lane *holder)
{
    int64_t deadline = clock_monotonic_ms() + OTHER_REPLICA_WAIT_MS;
    for (;; poll(NULL, 0, OTHER_REPLICA_POLL_MS)) {
        int64_t lane = claim->lane;
        enum store_result result = store_claim_form(forms->store, &claim->hash, &lane);
        if (result != STORE_CONFLICT)
            return result == STORE_OK;
        if (lane >= 0 && lane < LANE_LOOP && !may_wait_for(claim, (enum lane)lane)) {
            *holder = (enum lane)lane;
            return false;
        }
        if (clock_monotonic_ms() >= deadline)
            return false;
    }
}

bool recent_forms_claim(struct recent_forms *forms, struct form_claim *claim)
{
    enum lane holder = claim->lane;
    if (!claim_here(forms, claim))
        return false;
    if (!forms->store || claim_among_replicas(forms, claim, &holder))
        return true;
    release_here(forms, claim);
    claim->lane = holder;
    return false;
}

void recent_forms_release(struct recent_forms *forms, struct form_claim *claim)
{
    if (forms->store)
        store_release_form(forms->store, &claim->hash);
    release_here(forms, claim);
}

static bool has_expired(const struct recent_forms *forms, const struct kept_reply *reply)
{
    return clock_steady_seconds(forms->clock) - reply->kept_at > REPLY_SECONDS;
}

void recent_forms_keep_reply(struct recent_forms *forms, const struct digest *hash,
                             const char *user_id, struct slice reply)
{
    if (forms->store) {
        struct form_reply shared = {*hash, user_id, reply, REPLY_SECONDS};
        store_keep_form_reply(forms->store, shared);
        return;
    }
    struct kept_reply *kept = memory_new(sizeof *kept);
    kept->hash = *hash;
    kept->user_id = memory_string(user_id);
    kept->kept_at = clock_steady_seconds(forms->clock);
    buffer_append(&kept->bytes, reply);

    pthread_mutex_lock(&forms->mutex);
    forms->reply_bytes += reply.length;
    LIST_EACH (link, &forms->replies) {
        struct kept_reply *old = CONTAINER_OF(link, struct kept_reply, link);
        if (forms->replies.count >= REPLIES_MAX || forms->reply_bytes > REPLY_BYTES_MAX ||
            has_expired(forms, old) || text_equal(old->user_id, user_id))
            drop_reply(forms, old);
    }
    list_append(&forms->replies, &kept->link);
    pthread_mutex_unlock(&forms->mutex);
}

struct slice recent_forms_find_reply(struct recent_forms *forms, struct arena *arena,
                                     const struct digest *hash)
{
    if (forms->store)
        return store_find_form_reply(forms->store, arena, hash);
    struct slice found = SLICE_ABSENT;
    pthread_mutex_lock(&forms->mutex);
    LIST_EACH (link, &forms->replies) {
        const struct kept_reply *reply = CONTAINER_OF(link, struct kept_reply, link);
        if (digest_equal(&reply->hash, hash) && !has_expired(forms, reply))
            found = arena_slice(arena, buffer_slice(&reply->bytes));
    }
    pthread_mutex_unlock(&forms->mutex);
    return found;
}
