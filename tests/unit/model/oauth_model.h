/*
 * The authorization server as docs/oauth.md describes it, with no database, secret or protocol.
 * Each function says what the answer must be, and changes the model as the server must change.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* In seconds. None is within 20 of a multiple of the step, so no test depends on its own speed. */
#define MODEL_STEP 40
#define MODEL_CODE_LIFE 60
#define MODEL_GRACE 100
#define MODEL_ACCESS_LIFE 220
#define MODEL_REFRESH_LIFE 620

#define MODEL_ASSERTION_LIFE 100
#define MODEL_DEVICE_LIFE 600 /* a multiple of the step, so its last moment is never tested */

#define MODEL_USERS 2
#define MODEL_NO_USER MODEL_USERS /* for the workload */
#define MODEL_KEYS 2              /* for DPoP. They count from 1, and 0 stands for none */
#define MODEL_CAPACITY 512

/* The two clients that present assertions, and do nothing else. */
#define MODEL_APP (MODEL_CAPACITY - 1)
#define MODEL_WORKLOAD (MODEL_CAPACITY - 2)

struct model_user {
    bool disabled;
    bool signed_in;
};

struct model_client {
    bool is_public;
    bool refreshes;
    bool on_https;
    bool disabled;
    bool removed;
};

/* A code, and the grant that it becomes. */
struct model_grant {
    size_t user;
    size_t client;
    size_t service;
    bool writes;
    bool redeemed;
    bool ended;
    bool doubtful;    /* a waiting code, if a dead grant was revoked that may have been swept */
    long expires_at;  /* of the code, and then of the current refresh token */
    size_t current;   /* among `refresh`, if the client refreshes */
    size_t named_key; /* by the request, for its code */
    size_t key;       /* that the grant is bound to */
    bool was_unbound; /* it had bearer refresh tokens before that */

    long device_expires_at; /* 0 unless its code is a device code */
};

struct model_access {
    size_t grant;
    bool writes;
    bool revoked;
    size_t key;
    long expires_at;
};

struct model_refresh {
    size_t grant;
    long used_at; /* unless it is current */
};

/* An ID-JAG, or a token of the workload. */
struct model_assertion {
    struct model_grant wanted;
    bool spent;
};

struct model {
    long now;
    struct model_user users[MODEL_USERS + 1];
    struct model_client clients[MODEL_CAPACITY];
    struct model_grant grants[MODEL_CAPACITY];
    struct model_access access[MODEL_CAPACITY];
    struct model_refresh refresh[MODEL_CAPACITY];
    struct model_assertion assertions[MODEL_CAPACITY];
    size_t assertion_count;
    size_t client_count;
    size_t grant_count;
    size_t access_count;
    size_t refresh_count;
};

enum verdict {
    VERDICT_BAD_CLIENT,
    VERDICT_SIGN_IN,
    VERDICT_ASK,
    VERDICT_REMEMBERED,
    VERDICT_REDEEMED,
    VERDICT_POLLED,
    VERDICT_ID_JAG,
    VERDICT_WORKLOAD,
    VERDICT_ROTATED,
    VERDICT_IN_GRACE,
    VERDICT_REVOKED,
    VERDICT_IGNORED, /* the revocation of a dead token, which may have been forgotten */
    VERDICT_NOT_YOURS,
    VERDICT_WRONG_KEY,
    VERDICT_GONE,
    VERDICT_EXPIRED,
    VERDICT_CODE_REPLAYED,
    VERDICT_REFRESH_REPLAYED,
    VERDICT_DEVICE_SPENT,
    VERDICT_DEVICE_EXPIRED,
    VERDICT_ASSERTION_SPENT,
    VERDICT_COUNT,
};

/* Who calls the token or revocation endpoint. */
struct model_caller {
    size_t client;
    bool authentic;
    size_t key; /* of its proof */
};

enum verdict model_authorize(const struct model *model, const struct model_grant *wanted);
void model_issue_code(struct model *model, const struct model_grant *wanted);

/* Whether the consent page shows write as allowed before, and what unticking it then does. */
bool model_writes_already(const struct model *model, const struct model_grant *wanted);
void model_untick_write(struct model *model, const struct model_grant *wanted);

/* On success these add an access token, and perhaps a refresh token, at the end of its list. */
enum verdict model_redeem(struct model *model, struct model_caller caller, size_t code,
                          bool proves);
enum verdict model_poll(struct model *model, struct model_caller caller, size_t code);
enum verdict model_present(struct model *model, size_t assertion, size_t key);
enum verdict model_refresh(struct model *model, struct model_caller caller, size_t token,
                           bool read_only);

enum verdict model_revoke_access(struct model *model, struct model_caller caller, size_t token);
enum verdict model_revoke_refresh(struct model *model, struct model_caller caller, size_t token);

bool model_access_is_live(const struct model *model, size_t token);
void model_end_live_grant(struct model *model, size_t grant);

void model_disable_user(struct model *model, size_t user, bool disabled);
void model_disable_client(struct model *model, size_t client, bool disabled);
void model_remove_client(struct model *model, size_t client);

/* `key` is that of the proof, or 0 for a request in the Bearer scheme. */
bool model_admits(const struct model *model, size_t token, size_t service, size_t key);
