/*
 * Each rule is a leaky bucket, kept as the time at which it will be empty again. Keys are spread
 * over a fixed table by a salted hash. Keys that collide share a bucket, so a flood of new keys can
 * make the throttle stricter but can never reset a count.
 */
#include "authz/login/throttle.h"

#include "core/base/buffer.h"
#include "core/base/memory.h"
#include "core/crypto/digest.h"
#include "core/crypto/random.h"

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

struct throttle {
    const struct clock *clock;
    char salt[32];
    pthread_mutex_t lock;
    int64_t empty_at[COUNT_OF(rules)][BUCKETS_PER_RULE];
};

struct throttle *throttle_new(const struct clock *clock)
{
    struct throttle *throttle = memory_new(sizeof *throttle);
    throttle->clock = clock;
    random_fill(throttle->salt, sizeof throttle->salt);
    pthread_mutex_init(&throttle->lock, NULL);
    return throttle;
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

/* NULL if the rule is not for this kind of attempt. */
static int64_t *bucket_for(struct throttle *throttle, size_t rule, const struct attempt *attempt)
{
    unsigned parts = rules[rule].key;
    if ((parts == KEY_DEVICE) != (attempt->device != NULL))
        return NULL;

    struct address network = network_of(attempt->peer);
    struct buffer key = {0};
    buffer_append(&key, (struct slice){throttle->salt, sizeof throttle->salt});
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
    return &throttle->empty_at[rule][(hash.bytes[0] << 8 | hash.bytes[1]) % BUCKETS_PER_RULE];
}

static int64_t later_of(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Returns the wait, and adds `count` failures unless that would add to a full bucket. */
static int64_t add_failures(struct throttle *throttle, const struct attempt *attempt, int64_t count)
{
    int64_t *buckets[COUNT_OF(rules)];
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        buckets[i] = bucket_for(throttle, i, attempt);
    int64_t now = clock_steady_seconds(throttle->clock);
    int64_t wait = 0;

    pthread_mutex_lock(&throttle->lock);
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (buckets[i])
            wait = later_of(wait, *buckets[i] - now - (rules[i].burst - 1) * rules[i].seconds_each);
    }
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (buckets[i] && (wait == 0 || count < 0))
            *buckets[i] = later_of(*buckets[i], now) + count * rules[i].seconds_each;
    }
    pthread_mutex_unlock(&throttle->lock);
    return wait;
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
