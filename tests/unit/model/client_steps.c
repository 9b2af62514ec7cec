#include "tests/unit/model/steps.h"

#include <string.h>

#define CHALLENGE "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM" /* RFC 7636, appendix B */
#define VERIFIER "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
#define WRONG_VERIFIER CHALLENGE
#define FORM "Content-Type: application/x-www-form-urlencoded\r\n"
#define GRANT_URN "urn:ietf:params:oauth:grant-type:"

void step_call(struct world *world)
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

void step_register(struct world *world)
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

void step_authorize(struct world *world)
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

void step_device(struct world *world)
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

void step_present(struct world *world)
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

void step_redeem(struct world *world)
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

void step_refresh(struct world *world)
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

void step_revoke(struct world *world)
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
