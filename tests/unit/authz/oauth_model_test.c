/*
 * Random histories, played over HTTP against the whole server and against oauth_model.c, which must
 * agree on every answer. MODEL_SEEDS says how many to play, and MODEL_FIRST_SEED which.
 */
#include "core/base/memory.h"
#include "tests/unit/local_issuer.h"
#include "tests/unit/oauth_model.h"
#include "tests/unit/proof_key.h"
#include "tests/unit/support.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

#define SEEDS 4
#define STEPS 500
#define CHALLENGE "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM" /* RFC 7636, appendix B */
#define VERIFIER "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
#define WRONG_VERIFIER CHALLENGE
#define FORM "Content-Type: application/x-www-form-urlencoded\r\n"
#define JSON "Content-Type: application/json\r\n"
#define GRANT_URN "urn:ietf:params:oauth:grant-type:"
#define TEXT(...) arena_format(&world->arena, __VA_ARGS__)

_Static_assert(STEPS + 1 <= MODEL_WORKLOAD, "a step adds at most one of anything");

static const char *const services[] = {"one", "two"};
static const char *const user_names[] = {"alice",
                                         "bob", [MODEL_NO_USER] = ("client:" ISSUER_WORKLOAD)};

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
    size_t *verdicts; /* how often each was due */
    const char *step;
    const char *last_exchange;
};

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("%s: expected %s after\n%s", world->step, #condition, world->last_exchange);  \
    } while (0)

static size_t pick(struct world *world, size_t count)
{
    return support_random(&world->random) % count;
}

static bool one_in(struct world *world, size_t count)
{
    return pick(world, count) == 0;
}

/* Usually picks one of the latest items, since most old ones have expired or been revoked. */
static size_t pick_recent(struct world *world, size_t count)
{
    return count - 1 - pick(world, count > 3 && !one_in(world, 4) ? 3 : count);
}

/* Sets the clock so that the time that the test itself takes does not count. */
static void set_clock(struct world *world)
{
    const struct clock real = {0};
    world->local.clock.offset_ms =
        world->started_at_ms + world->model.now * 1000 - clock_milliseconds(&real);
}

static struct local_reply ask(struct world *world, const char *line, const char *headers,
                              const char *body)
{
    const struct local_request request = {slice_of(line), slice_of(headers), slice_of(body)};
    set_clock(world);
    struct local_reply reply = local_server_ask(&world->local, &world->arena, &request);
    world->last_exchange = TEXT("%s\n%s\n%s\n\n%.1500s", line, headers, body, reply.text);
    return reply;
}

static const char *member(struct world *world, struct local_reply reply, const char *name)
{
    const json_t *body = arena_json(&world->arena, json_loads(reply.body.data, 0, NULL));
    return json_string_value(json_object_get(body, name));
}

/* On a connection of its own, as from sqlite3 or psql. */
static void administer(struct world *world, const char *statement)
{
    sqlite3 *database = NULL;
    world->last_exchange = statement;
    if (world->local.options.database) {
        support_run_in_database(world->local.options.database, statement);
        return;
    }
    EXPECT(!sqlite3_open(TEXT("%s/postern.db", world->local.options.data_directory), &database));
    sqlite3_busy_timeout(database, 60000);
    EXPECT(sqlite3_exec(database, statement, NULL, NULL, NULL) == SQLITE_OK);
    sqlite3_close(database);
}

static const char *scope_of(struct world *world, size_t service, bool writes)
{
    const char *name = services[service];
    return writes ? TEXT("%s:read %s:write", name, name) : TEXT("%s:read", name);
}

/* Empty for no key. */
static const char *proof_header(struct world *world, size_t key, const char *path,
                                const char *token)
{
    int64_t now = world->started_at_ms / 1000 + world->model.now;
    return key ? proof_key_header(&world->keys[key], &world->arena, path, token, now) : "";
}

/* Mostly `usual`, and otherwise any key or none. */
static size_t pick_key(struct world *world, size_t usual)
{
    return one_in(world, 5) ? pick(world, 1 + MODEL_KEYS) : usual;
}

static struct local_reply call_whoami(struct world *world, const char *path,
                                      const char *credentials)
{
    return ask(
        world, TEXT("POST %s", path),
        TEXT(JSON "%sMCP-Protocol-Version: 2026-07-28\r\n"
                  "Mcp-Method: tools/call\r\nMcp-Name: whoami\r\n",
             credentials),
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"whoami\","
        "\"_meta\":{\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\","
        "\"io.modelcontextprotocol/clientCapabilities\":{}}}}");
}

static void try_token(struct world *world, size_t token, size_t service, size_t key)
{
    const struct model *model = &world->model;
    const char *path = TEXT("/%s/mcp", services[service]);
    const char *credentials =
        TEXT("Authorization: %s %s\r\n%s", key ? "DPoP" : "Bearer", world->access[token],
             proof_header(world, key, path, world->access[token]));
    struct local_reply reply = call_whoami(world, path, credentials);
    if (!model_admits(model, token, service, key)) {
        EXPECT(reply.status == 401);
        return;
    }
    if (key) {
        world->spent_path = path;
        world->spent_credentials = credentials;
    }
    const char *user = user_names[model->grants[model->access[token].grant].user];
    const char *scope = scope_of(world, service, model->access[token].writes);
    EXPECT(reply.status == 200 && strstr(reply.text, TEXT("\"user\":\"%s\"", user)));
    EXPECT(strstr(reply.text, TEXT("\"scope\":\"%s\"", scope)));
}

static void try_at_its_service(struct world *world, size_t token)
{
    const struct model_access *access = &world->model.access[token];
    try_token(world, token, world->model.grants[access->grant].service, access->key);
}

/* Its latest token shows whether the grant still stands. */
static void try_grant(struct world *world, size_t grant)
{
    size_t token = world->model.access_count;
    while (token > 0 && world->model.access[token - 1].grant != grant)
        token--;
    if (token > 0)
        try_at_its_service(world, token - 1);
}

/* Before and after a change, so that a stale cached answer would be caught. */
static void try_latest(struct world *world)
{
    size_t count = world->model.access_count;
    for (size_t token = count > 3 ? count - 3 : 0; token < count; token++)
        try_at_its_service(world, token);
}

static void try_spent_proof(struct world *world)
{
    if (world->spent_path)
        EXPECT(call_whoami(world, world->spent_path, world->spent_credentials).status == 401);
}

static void step_call(struct world *world)
{
    if (!world->model.access_count)
        return;
    size_t token = pick_recent(world, world->model.access_count);
    size_t service = pick(world, COUNT_OF(services));
    try_token(world, token, service, pick(world, 1 + MODEL_KEYS));
    try_spent_proof(world);
}

static const char *redirect_uri(const struct model_client *client)
{
    return client->on_https ? "https://app.example/back" : "http://127.0.0.1/back";
}

static void step_register(struct world *world)
{
    size_t index = world->model.client_count++;
    struct model_client *client = &world->model.clients[index];
    client->refreshes = !one_in(world, 5);
    client->on_https = one_in(world, 2);
    bool is_public = client->is_public = one_in(world, 2);
    struct local_reply reply =
        ask(world, "POST /register", JSON,
            TEXT("{\"redirect_uris\":[\"%s\"],\"token_endpoint_auth_method\":\"%s\","
                 "\"grant_types\":[\"authorization_code\"%s]}",
                 redirect_uri(client), is_public ? "none" : "client_secret_post",
                 client->refreshes ? ",\"refresh_token\"" : ""));
    world->client_ids[index] = member(world, reply, "client_id");
    world->secrets[index] = member(world, reply, "client_secret");
    EXPECT(reply.status == 201 && !world->secrets[index] == is_public);
}

static struct local_reply consent(struct world *world, struct local_reply page,
                                  const struct model_grant *wanted, bool allow)
{
    struct arena *arena = &world->arena;
    const char *browser = text_following(arena, page.head, "Set-Cookie: ", ";");
    const char *csrf = text_following(arena, page.text, "name=\"csrf\" value=\"", "\"");
    const char *pending = text_following(arena, page.text, "name=\"pending\" value=\"", "\"");
    const char *before = text_following(arena, page.text, "name=\"allowed_before\" value=\"", "\"");
    EXPECT(browser && csrf && pending);
    return ask(world, "POST /consent",
               TEXT(FORM "Cookie: %s; %s\r\n", world->sessions[wanted->user], browser),
               TEXT("csrf=%s&pending=%s&allowed_before=%s&decision=%s&scope=%s:%s", csrf, pending,
                    before ? before : "", allow ? "allow" : "deny", services[wanted->service],
                    wanted->writes ? "write" : "read"));
}

static struct local_reply post(struct world *world, const char *path, struct model_caller caller,
                               const char *form)
{
    const char *secret = caller.authentic ? world->secrets[caller.client] : "wrong";
    return ask(world, TEXT("POST %s", path),
               TEXT(FORM "%s", proof_header(world, caller.key, path, NULL)),
               TEXT("%s&client_id=%s&client_secret=%s", form, world->client_ids[caller.client],
                    secret ? secret : ""));
}

/* The query of /authorize. A pushed request names its key by a proof, and any other by dpop_jkt. */
static const char *authorization_query(struct world *world, const struct model_grant *wanted,
                                       bool pushes)
{
    const char *service = services[wanted->service];
    const char *query =
        TEXT("response_type=code&code_challenge_method=S256&code_challenge=" CHALLENGE
             "&redirect_uri=%s&resource=" LOCAL_ISSUER "/%s/mcp&scope=%s:%s",
             redirect_uri(&world->model.clients[wanted->client]), service, service,
             wanted->writes ? "write" : "read");
    if (pushes) {
        struct model_caller caller = {wanted->client, true, wanted->named_key};
        struct local_reply reply = post(world, "/par", caller, query);
        bool is_refused = model_authorize(&world->model, wanted) == VERDICT_BAD_CLIENT;
        EXPECT(reply.status == (is_refused ? 401 : 201));
        query = TEXT("request_uri=%s", is_refused ? "none" : member(world, reply, "request_uri"));
    } else if (wanted->named_key) {
        query = TEXT("%s&dpop_jkt=%s", query, world->keys[wanted->named_key].jkt);
    }
    return TEXT("%s&client_id=%s", query, world->client_ids[wanted->client]);
}

static void step_authorize(struct world *world)
{
    struct model *model = &world->model;
    struct model_grant wanted = {0};
    wanted.user = pick(world, MODEL_USERS);
    wanted.client = pick_recent(world, model->client_count);
    wanted.service = pick(world, COUNT_OF(services));
    wanted.writes = one_in(world, 2);
    wanted.named_key = one_in(world, 2) ? pick(world, 1 + MODEL_KEYS) : 0;
    bool pushes = one_in(world, 3);
    const char *back = redirect_uri(&model->clients[wanted.client]);
    const char *line = TEXT("GET /authorize?%s", authorization_query(world, &wanted, pushes));
    const char *cookie = TEXT("Cookie: %s\r\n", world->sessions[wanted.user]);
    struct local_reply reply = ask(world, line, cookie, "");
    enum verdict verdict = model_authorize(model, &wanted);
    world->verdicts[verdict]++;
    EXPECT((verdict == VERDICT_BAD_CLIENT) == (reply.status >= 400));
    EXPECT((verdict == VERDICT_SIGN_IN) == !!strstr(reply.text, "name=\"password\""));
    EXPECT((verdict == VERDICT_ASK) == !!strstr(reply.text, "value=\"allow\""));

    bool allowed = verdict == VERDICT_ASK && !one_in(world, 8);
    if (allowed && wanted.writes && one_in(world, 3)) {
        wanted.writes = false;
        if (model_writes_already(model, &wanted))
            model_untick_write(model, &wanted);
    }
    if (verdict == VERDICT_ASK)
        reply = consent(world, reply, &wanted, allowed);
    const char *code =
        text_following(&world->arena, reply.head, TEXT("Location: %s?code=", back), "&\r");
    EXPECT(!!code == (allowed || verdict == VERDICT_REMEMBERED));
    if (code) {
        world->codes[model->grant_count] = code;
        model_issue_code(model, &wanted);
        EXPECT(!pushes || ask(world, line, cookie, "").status == 400);
    }
}

/* Mostly the grant's own client, with its own secret and key. */
static struct model_caller pick_caller(struct world *world, size_t index)
{
    const struct model_grant *grant = &world->model.grants[index];
    size_t client =
        one_in(world, 8) ? pick_recent(world, world->model.client_count) : grant->client;
    size_t key = pick_key(world, grant->redeemed ? grant->key : grant->named_key);
    return (struct model_caller){client, !one_in(world, 16), key};
}

/* False if it is a refusal. */
static bool expect_answer(struct world *world, struct local_reply reply, enum verdict verdict)
{
    const char *error = member(world, reply, "error");
    world->verdicts[verdict]++;
    if (verdict == VERDICT_BAD_CLIENT)
        EXPECT(reply.status == 401 && text_equal(error, "invalid_client"));
    else if (verdict == VERDICT_DEVICE_EXPIRED) /* or it has been swept */
        EXPECT(text_equal(error, "expired_token") || text_equal(error, "invalid_grant"));
    else if (verdict >= VERDICT_NOT_YOURS)
        EXPECT(reply.status == 400 && text_equal(error, "invalid_grant"));
    else
        EXPECT(reply.status == 200 || (verdict == VERDICT_IGNORED && reply.status == 400));
    return reply.status == 200;
}

static void take_tokens(struct world *world, struct local_reply reply, enum verdict verdict)
{
    const struct model *model = &world->model;
    const struct model_access *access = &model->access[model->access_count - 1];
    const struct model_grant *grant = &model->grants[access->grant];
    const char *refresh = member(world, reply, "refresh_token");
    world->access[model->access_count - 1] = member(world, reply, "access_token");
    EXPECT(
        text_equal(member(world, reply, "scope"), scope_of(world, grant->service, access->writes)));
    EXPECT(text_equal(member(world, reply, "token_type"), access->key ? "DPoP" : "Bearer"));
    EXPECT(!!refresh == model->clients[grant->client].refreshes);
    if (!refresh)
        return;
    for (size_t i = 0; i < model->refresh_count; i++)
        EXPECT(text_equal(world->refresh[i], refresh) ==
               (verdict == VERDICT_IN_GRACE && i == grant->current));
    world->refresh[grant->current] = refresh;
}

/* Enters the user code, and returns the page that follows. */
static struct local_reply enter_code(struct world *world, size_t user, const char *user_code)
{
    struct arena *arena = &world->arena;
    const char *session = TEXT("Cookie: %s", world->sessions[user]);
    struct local_reply page = ask(world, "GET /device", "", "");
    const char *browser = text_following(arena, page.head, "Set-Cookie: ", ";");
    const char *csrf = text_following(arena, page.text, "name=\"csrf\" value=\"", "\"");
    page = ask(world, "POST /device", TEXT(FORM "%s; %s\r\n", session, browser),
               TEXT("csrf=%s&user_code=%s", csrf, user_code));
    const char *next = text_following(arena, page.head, "Location: ", "\r");
    return next ? ask(world, TEXT("GET %s", next), TEXT("%s\r\n", session), "") : page;
}

static struct local_reply poll_with(struct world *world, struct model_caller caller,
                                    const char *device_code)
{
    return post(world, "/token", caller,
                TEXT("grant_type=" GRANT_URN "device_code&device_code=%s", device_code));
}

static void step_device(struct world *world)
{
    struct model *model = &world->model;
    struct model_grant wanted = {.device_expires_at = model->now + MODEL_DEVICE_LIFE};
    wanted.user = pick(world, MODEL_USERS);
    wanted.client = pick_recent(world, model->client_count);
    wanted.service = pick(world, COUNT_OF(services));
    wanted.writes = one_in(world, 2);
    struct model_caller caller = {.client = wanted.client, .authentic = true};
    struct local_reply reply =
        post(world, "/device_authorization", caller,
             TEXT("scope=%s", scope_of(world, wanted.service, wanted.writes)));
    enum verdict verdict = model_authorize(model, &wanted);
    EXPECT(reply.status == (verdict == VERDICT_BAD_CLIENT ? 401 : 200));
    if (verdict == VERDICT_BAD_CLIENT)
        return;
    const char *device_code = member(world, reply, "device_code");
    reply = enter_code(world, wanted.user, member(world, reply, "user_code"));
    EXPECT((verdict == VERDICT_SIGN_IN) == !!strstr(reply.text, "name=\"password\""));
    bool allowed = verdict == VERDICT_ASK && !one_in(world, 5);
    if (verdict == VERDICT_ASK)
        EXPECT(consent(world, reply, &wanted, allowed).status == 303);
    if (allowed) {
        world->codes[model->grant_count] = device_code;
        model_issue_code(model, &wanted);
        return;
    }
    const char *error = member(world, poll_with(world, caller, device_code), "error");
    EXPECT(text_equal(error, verdict == VERDICT_ASK ? "access_denied" : "authorization_pending"));
}

static void try_poll(struct world *world, size_t code)
{
    if (world->model.grants[code].device_expires_at == world->model.now)
        return;
    struct model_caller caller = pick_caller(world, code);
    struct local_reply reply = poll_with(world, caller, world->codes[code]);
    enum verdict verdict = model_poll(&world->model, caller, code);
    if (expect_answer(world, reply, verdict))
        take_tokens(world, reply, verdict);
    try_grant(world, code);
}

static void add_assertion(struct world *world)
{
    struct model *model = &world->model;
    struct model_grant wanted = {.user = MODEL_NO_USER, .client = MODEL_WORKLOAD};
    bool is_id_jag = !one_in(world, 3);
    if (is_id_jag) {
        wanted.client = MODEL_APP;
        wanted.user = pick(world, MODEL_USERS);
        wanted.service = pick(world, COUNT_OF(services));
        wanted.writes = one_in(world, 2);
    }
    wanted.expires_at = model->now + MODEL_ASSERTION_LIFE;
    long now = (long)(world->started_at_ms / 1000) + model->now;
    const char *claims =
        TEXT("{\"iss\":\"" ISSUER_URL "\",\"aud\":\"" LOCAL_ISSUER "\",\"sub\":\"%s\","
             "\"client_id\":\"" ISSUER_APP
             "\",\"scope\":\"%s\",\"jti\":\"%zu\",\"iat\":%ld,\"exp\":%ld}",
             is_id_jag ? user_names[wanted.user] : ISSUER_WORKLOAD,
             scope_of(world, wanted.service, wanted.writes), model->assertion_count, now,
             now + MODEL_ASSERTION_LIFE);
    world->assertions[model->assertion_count] =
        local_issuer_sign(&world->issuer, &world->arena, is_id_jag, slice_of(claims));
    model->assertions[model->assertion_count++].wanted = wanted;
}

static void step_present(struct world *world)
{
    struct model *model = &world->model;
    bool is_new = !model->assertion_count || !one_in(world, 3);
    if (is_new)
        add_assertion(world);
    size_t index = is_new ? model->assertion_count - 1 : pick_recent(world, model->assertion_count);
    size_t client = model->assertions[index].wanted.client;
    struct model_caller caller = {client, true, pick_key(world, 0)};
    struct local_reply reply =
        post(world, "/token", caller,
             TEXT("grant_type=" GRANT_URN "jwt-bearer&assertion=%s", world->assertions[index]));
    enum verdict verdict = model_present(model, index, caller.key);
    if (expect_answer(world, reply, verdict)) {
        take_tokens(world, reply, verdict);
        try_at_its_service(world, model->access_count - 1);
    }
}

static void step_redeem(struct world *world)
{
    struct model *model = &world->model;
    if (!model->grant_count)
        return;
    size_t code = pick_recent(world, model->grant_count);
    if (model->grants[code].doubtful || !world->codes[code])
        return;
    if (model->grants[code].device_expires_at) {
        try_poll(world, code);
        return;
    }
    if (model->grants[code].redeemed && !one_in(world, 5))
        return;
    struct model_caller caller = pick_caller(world, code);
    bool right_verifier = !one_in(world, 10);
    bool right_uri = !one_in(world, 10);
    const char *back = redirect_uri(&model->clients[model->grants[code].client]);
    struct local_reply reply =
        post(world, "/token", caller,
             TEXT("grant_type=authorization_code&code=%s&code_verifier=%s&redirect_uri=%s%s",
                  world->codes[code], right_verifier ? VERIFIER : WRONG_VERIFIER, back,
                  right_uri ? "" : "/elsewhere"));
    enum verdict verdict = model_redeem(model, caller, code, right_verifier && right_uri);
    if (expect_answer(world, reply, verdict))
        take_tokens(world, reply, verdict);
    try_grant(world, code);
}

/* Asking for more than was granted yields what was. */
static void step_refresh(struct world *world)
{
    struct model *model = &world->model;
    if (!model->refresh_count)
        return;
    size_t token = pick_recent(world, model->refresh_count);
    size_t grant = model->refresh[token].grant;
    struct model_caller caller = pick_caller(world, grant);
    bool read_only = one_in(world, 4);
    const char *name = services[model->grants[grant].service];
    const char *scope = read_only          ? TEXT("%s:read", name)
                        : one_in(world, 2) ? TEXT("%s:read+%s:write", name, name)
                                           : "";
    struct local_reply reply = post(
        world, "/token", caller,
        TEXT("grant_type=refresh_token&refresh_token=%s&scope=%s", world->refresh[token], scope));
    enum verdict verdict = model_refresh(model, caller, token, read_only);
    if (expect_answer(world, reply, verdict))
        take_tokens(world, reply, verdict);
    try_grant(world, grant);
}

static void step_revoke(struct world *world)
{
    struct model *model = &world->model;
    bool is_access = one_in(world, 2);
    size_t count = is_access ? model->access_count : model->refresh_count;
    if (!count)
        return;
    size_t token = pick_recent(world, count);
    size_t grant = is_access ? model->access[token].grant : model->refresh[token].grant;
    struct model_caller caller = pick_caller(world, grant);
    const char *form = TEXT("token=%s", is_access ? world->access[token] : world->refresh[token]);
    expect_answer(world, post(world, "/revoke", caller, form),
                  (is_access ? model_revoke_access : model_revoke_refresh)(model, caller, token));
    try_grant(world, grant);
}

static void sign_in(struct world *world, size_t index)
{
    struct model_user *user = &world->model.users[index];
    set_clock(world);
    const char *cookie = local_server_sign_in(&world->local, &world->arena, &world->users[index]);
    EXPECT(!cookie == user->disabled);
    user->signed_in = cookie != NULL;
    if (cookie)
        world->sessions[index] = cookie;
}

static void step_sign_in(struct world *world)
{
    sign_in(world, pick(world, MODEL_USERS));
}

static void step_disable_user(struct world *world)
{
    size_t user = pick(world, MODEL_USERS);
    bool disabled = one_in(world, 4);
    try_latest(world);
    administer(world, TEXT("UPDATE users SET disabled = %d WHERE name = '%s'", disabled,
                           user_names[user]));
    model_disable_user(&world->model, user, disabled);
    try_latest(world);
}

static void step_disable_client(struct world *world)
{
    bool asserts = one_in(world, 4);
    size_t client =
        asserts ? MODEL_WORKLOAD + pick(world, 2) : pick_recent(world, world->model.client_count);
    const char *id = world->client_ids[client];
    bool disabled = one_in(world, 4);
    try_latest(world);
    if (!asserts && one_in(world, 12)) {
        administer(world, TEXT("DELETE FROM clients WHERE client_id = '%s'", id));
        model_remove_client(&world->model, client);
    } else {
        administer(world,
                   TEXT("UPDATE clients SET disabled = %d WHERE client_id = '%s'", disabled, id));
        model_disable_client(&world->model, client, disabled);
    }
    try_latest(world);
}

static void step_wait(struct world *world)
{
    try_latest(world);
    world->model.now += MODEL_STEP * (long)(1 + pick(world, one_in(world, 8) ? 32 : 3));
    try_latest(world);
}

/* This also sweeps. */
static void step_restart(struct world *world)
{
    set_clock(world);
    local_server_restart(&world->local);
    try_spent_proof(world);
}

static const struct {
    size_t weight; /* of 125 */
    void (*take)(struct world *world);
} steps[] = {
    {2, step_register},       {19, step_authorize}, {33, step_redeem}, {23, step_refresh},
    {5, step_revoke},         {6, step_call},       {4, step_sign_in}, {4, step_disable_user},
    {4, step_disable_client}, {8, step_wait},       {1, step_restart}, {7, step_device},
    {9, step_present},
};

static void take_step(struct world *world)
{
    size_t index = 0;
    for (size_t lot = pick(world, 125); lot >= steps[index].weight; index++)
        lot -= steps[index].weight;
    steps[index].take(world);
}

static void play(struct world *world, long seed)
{
    char *directory = support_directory();
    local_server_open_on(&world->local, directory, support_database(&world->arena),
                         TEXT("{\"mcpServers\": {\"one\": {\"builtin\": \"notes\"}, \"two\": "
                              "{\"builtin\": \"notes\"}}," ISSUER_SETTINGS
                              ", \"deviceGrant\": \"any\","
                              " \"cimd\": {\"enabled\": false}, \"tokens\": {\"accessSeconds\": %d,"
                              " \"refreshIdleSeconds\": %d, \"refreshGraceSeconds\": %d}}",
                              MODEL_ACCESS_LIFE, MODEL_REFRESH_LIFE, MODEL_GRACE));
    world->random = (uint64_t)seed;
    world->started_at_ms = clock_milliseconds(&world->local.clock);
    world->step = world->last_exchange = "the start";
    for (size_t i = 0; i < MODEL_USERS; i++) {
        world->users[i].name = user_names[i];
        EXPECT(store_add_user(local_server_store(&world->local), &world->arena, &world->users[i]) ==
               STORE_OK);
        sign_in(world, i);
    }
    for (size_t key = 1; key <= MODEL_KEYS; key++)
        world->keys[key] = proof_key_new(&world->arena);
    world->issuer = local_issuer_new(&world->local, &world->arena, services[0]);
    world->client_ids[MODEL_APP] = ISSUER_APP;
    world->secrets[MODEL_APP] = ISSUER_APP_SECRET;
    world->client_ids[MODEL_WORKLOAD] = ISSUER_WORKLOAD;
    administer(world, "INSERT INTO identity_record (issuer, subject, user_id)"
                      " SELECT '" ISSUER_URL "', name, id FROM user_record");
    step_register(world);
    for (int step = 0; step < STEPS; step++) {
        world->step = TEXT("MODEL_FIRST_SEED=%ld, step %d, at %ld s", seed, step, world->model.now);
        take_step(world);
    }
    for (size_t token = 0; token < world->model.access_count; token++)
        try_at_its_service(world, token);
    local_server_close(&world->local);
    support_remove_directory(directory);
}

static long setting(const char *name, long standard)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : standard;
}

static void the_server_answers_as_the_model_does(void **state)
{
    (void)state;
    size_t verdicts[VERDICT_COUNT] = {0};
    long first = setting("MODEL_FIRST_SEED", 1);
    long count = setting("MODEL_SEEDS", SEEDS);
    for (long seed = first; seed < first + count; seed++) {
        struct world *world = memory_new(sizeof *world);
        world->verdicts = verdicts;
        play(world, seed);
        arena_free(&world->arena);
        free(world);
    }
    /* The histories must exercise every rule, or agreement with the model would prove nothing. */
    for (size_t verdict = 0; verdict < VERDICT_COUNT && count >= SEEDS; verdict++)
        assert_true(verdicts[verdict] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_server_answers_as_the_model_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
