/* The model beside a whole server, and the requests that compare the two. */
#pragma once

#include "core/base/memory.h"
#include "tests/unit/local_issuer.h"
#include "tests/unit/model/oauth_model.h"
#include "tests/unit/proof_key.h"
#include "tests/unit/support.h"

#define JSON "Content-Type: application/json\r\n"
#define TEXT(...) arena_format(&world->arena, __VA_ARGS__)

extern const char *const services[2];
extern const char *const user_names[MODEL_USERS + 1];

/* The model, and under the same indexes what the server called each of its things. */
struct world {
    struct model model;
    struct user users[MODEL_USERS];
    const char *sessions[MODEL_USERS];
    const char *client_ids[MODEL_CAPACITY];
    const char *secrets[MODEL_CAPACITY]; /* NULL for a public client */
    const char *codes[MODEL_CAPACITY];
    const char *access[MODEL_CAPACITY];
    const char *refresh[MODEL_CAPACITY];
    const char *assertions[MODEL_CAPACITY];
    struct proof_key issuer;
    struct proof_key keys[1 + MODEL_KEYS];
    const char *spent_path; /* of the last call that a proof opened */
    const char *spent_credentials;

    struct local_server local;
    struct arena arena;
    uint64_t random;
    int64_t started_at_ms;
    size_t *verdicts;   /* how often each was due */
    size_t withdrawals; /* of a live token, in SQL */
    const char *step;
    const char *last_exchange;
};

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("%s: expected %s after\n%s", world->step, #condition, world->last_exchange);  \
    } while (0)

size_t pick(struct world *world, size_t count);
bool one_in(struct world *world, size_t count);

/* Usually picks one of the latest items, since most old ones have expired or been revoked. */
size_t pick_recent(struct world *world, size_t count);

/* Mostly `usual`, and otherwise any key or none. */
size_t pick_key(struct world *world, size_t usual);

/* Sets the clock so that the time that the test itself takes does not count. */
void set_clock(struct world *world);

struct local_reply ask(struct world *world, const char *line, const char *headers,
                       const char *body);
const char *member(struct world *world, struct local_reply reply, const char *name);
const char *scope_of(struct world *world, size_t service, bool writes);

/* Empty for no key. */
const char *proof_header(struct world *world, size_t key, const char *path, const char *token);

void try_token(struct world *world, size_t token, size_t service, size_t key);
void try_at_its_service(struct world *world, size_t token);

/* Its latest token shows whether the grant still stands. */
void try_grant(struct world *world, size_t grant);

/* Before and after a change, so that a stale cached answer would be caught. */
void try_latest(struct world *world);

void try_spent_proof(struct world *world);
