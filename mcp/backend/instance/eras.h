/*
 * What is known of the eras that a server speaks, and which era each caller gets. A server of both
 * eras is spoken to in the caller's own, because tasks and most extensions cannot be translated.
 */
#pragma once

#include "mcp/call.h"

#define ERA_COUNT 2

struct instance;
struct pool;

struct eras {
    bool spoken[ERA_COUNT];  /* it has worked, and no launch has failed since */
    bool refused[ERA_COUNT]; /* when last tried, while the other worked */
    bool old_sse;            /* the handshake needed the transport of 2024-11-05 */
    bool stateless;          /* the handshake gave no session */
    size_t version_offered;  /* in the initialize that worked: how many newer ones were refused */
};

enum era era_other(enum era era);

/* False for an era that the configuration rules out. */
bool eras_allow(const struct pool *pool, enum era era);

/* The era that is best for this caller, who is NULL for a warm-up and a shared backend. */
enum era eras_wanted(struct pool *pool, const struct caller *caller);

/* The era that it will get, as far as is known. */
enum era eras_choose(const struct pool *pool, enum era wanted);

/* Whether the instance's era is the one for this caller. */
bool eras_match(const struct instance *instance, const struct caller *caller);

void eras_note_spoken(struct eras *eras, enum era era);
void eras_note_refused(struct eras *eras, enum era era);

/* The server may have been replaced, so the next launch assumes nothing. */
void eras_doubt(struct eras *eras);
