/*
 * Each rule is a leaky bucket, kept as the time at which it will be empty again. Keys are spread
 * over a fixed table by a salted hash. Keys that collide share a bucket, so a flood of new keys can
 * make the throttle stricter but can never reset a count.
 */
#include "authz/login/throttle.h"

#include "core/base/buffer.h"
#include "core/base/list.h"
#include "core/base/memory.h"
#include "core/crypto/digest.h"
#include "core/crypto/random.h"
#include "store/replicas/buckets.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define BUCKETS_PER_RULE 16384
#define IPV6_NETWORK_BYTES 8

enum key_part {
    KEY_NETWORK = 1 << 0,
    KEY_NAME = 1 << 1,
    KEY_DEVICE = 1 << 2,
};

struct rule {
    unsigned key; /* of enum key_part */
    int64_t burst;
    int64_t seconds_each; /* once the burst is spent */
};

/*
 * The first rule is stricter than the third in both figures, so attempts from one network cannot
 * lock a name out for everyone.
 */
static const struct rule rules[] = {
    {KEY_NETWORK | KEY_NAME, 5, 60},
    {KEY_NETWORK, 30, 10},
    {KEY_NAME, 30, 30},
    {KEY_DEVICE, 10, 60},
};

_Static_assert(COUNT_OF(rules) <= BUCKETS_MAX, "an attempt has a bucket for each rule");

struct throttle {
    const struct clock *clock;
    struct digest salt;
    struct store *store; /* if set, it holds the buckets */
    pthread_mutex_t lock;
    int64_t empty_at[COUNT_OF(rules) * BUCKETS_PER_RULE];
};

struct throttle *throttle_new(const struct clock *clock)
{
    struct throttle *throttle = memory_new(sizeof *throttle);
    throttle->clock = clock;
    random_fill(throttle->salt.bytes, sizeof throttle->salt.bytes);
    pthread_mutex_init(&throttle->lock, NULL);
    return throttle;
}

void throttle_share(struct throttle *throttle, struct store *store, const struct sealer *sealer)
{
    throttle->store = store;
    throttle->salt = sealer_mac(sealer, "throttle salt", SLICE(""));
}

void throttle_free(struct throttle *throttle)
{
    if (!throttle)
        return;
    pthread_mutex_destroy(&throttle->lock);
    free(throttle);
}

/* One subscriber has a whole IPv6 /64. */
static struct address network_of(struct address peer)
{
    if (!address_is_ipv4(&peer))
        memset(peer.bytes + IPV6_NETWORK_BYTES, 0, sizeof peer.bytes - IPV6_NETWORK_BYTES);
    return peer;
}

static int64_t bucket_for(const struct throttle *throttle, size_t rule,
                          const struct attempt *attempt)
{
    unsigned parts = rules[rule].key;
    struct address network = network_of(attempt->peer);
    struct buffer key = {0};
    buffer_append(&key, digest_slice(&throttle->salt));
    if (parts & KEY_NETWORK)
        buffer_append(&key, (struct slice){(const char *)network.bytes, sizeof network.bytes});
    if (parts & KEY_NAME)
        buffer_append_text(&key, attempt->name);
    if ((parts & KEY_NAME) && attempt->password_hash) {
        buffer_append_byte(&key, '\0');
        buffer_append_text(&key, attempt->password_hash);
    }
    if (parts & KEY_DEVICE)
        buffer_append_text(&key, attempt->device);
    struct digest hash = digest_of(buffer_slice(&key));
    buffer_wipe(&key);
    return (int64_t)rule * BUCKETS_PER_RULE +
           (hash.bytes[0] << 8 | hash.bytes[1]) % BUCKETS_PER_RULE;
}

static int64_t later_of(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

struct charge {
    struct buckets buckets;
    int64_t failures;
    int64_t now;
    int64_t wait;
};

static const struct rule *rule_of(int64_t bucket)
{
    return &rules[bucket / BUCKETS_PER_RULE];
}

/* Sets the wait, and adds the failures unless that would add to a full bucket. True if it did. */
static bool apply_charge(struct buckets *buckets)
{
    struct charge *charge = CONTAINER_OF(buckets, struct charge, buckets);
    charge->wait = 0;
    for (size_t i = 0; i < buckets->count; i++) {
        const struct rule *rule = rule_of(buckets->ids[i]);
        int64_t allowance = (rule->burst - 1) * rule->seconds_each;
        charge->wait = later_of(charge->wait, buckets->empty_at[i] - charge->now - allowance);
    }
    if (charge->wait > 0 && charge->failures >= 0)
        return false;
    for (size_t i = 0; i < buckets->count; i++)
        buckets->empty_at[i] = later_of(buckets->empty_at[i], charge->now) +
                               charge->failures * rule_of(buckets->ids[i])->seconds_each;
    return true;
}

static int64_t charge_in_memory(struct throttle *throttle, struct charge *charge)
{
    struct buckets *buckets = &charge->buckets;
    charge->now = clock_steady_seconds(throttle->clock);
    pthread_mutex_lock(&throttle->lock);
    for (size_t i = 0; i < buckets->count; i++)
        buckets->empty_at[i] = throttle->empty_at[buckets->ids[i]];
    apply_charge(buckets);
    for (size_t i = 0; i < buckets->count; i++)
        throttle->empty_at[buckets->ids[i]] = buckets->empty_at[i];
    pthread_mutex_unlock(&throttle->lock);
    return charge->wait;
}

/* Replicas have only the wall clock in common. */
static int64_t charge_in_store(struct throttle *throttle, struct charge *charge)
{
    struct buckets *buckets = &charge->buckets;
    charge->now = clock_seconds(throttle->clock);
    enum store_result result = charge->failures
                                   ? store_change_buckets(throttle->store, buckets, apply_charge)
                                   : store_read_buckets(throttle->store, buckets);
    if (!charge->failures)
        apply_charge(buckets);
    return result == STORE_OK ? charge->wait : THROTTLE_UNAVAILABLE;
}

static int64_t add_failures(struct throttle *throttle, const struct attempt *attempt, int64_t count)
{
    struct charge charge = {.failures = count};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if ((rules[i].key == KEY_DEVICE) == (attempt->device != NULL))
            charge.buckets.ids[charge.buckets.count++] = bucket_for(throttle, i, attempt);
    }
    return throttle->store ? charge_in_store(throttle, &charge)
                           : charge_in_memory(throttle, &charge);
}

int64_t throttle_wait(struct throttle *throttle, const struct attempt *attempt)
{
    return add_failures(throttle, attempt, 0);
}

int64_t throttle_charge(struct throttle *throttle, const struct attempt *attempt)
{
    return add_failures(throttle, attempt, 1);
}

void throttle_refund(struct throttle *throttle, const struct attempt *attempt)
{
    add_failures(throttle, attempt, -1);
}
