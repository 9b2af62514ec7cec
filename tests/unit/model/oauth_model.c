#include "tests/unit/model/oauth_model.h"

static bool may_act(const struct model *model, struct model_caller caller)
{
    const struct model_client *client = &model->clients[caller.client];
    return caller.authentic && caller.client != MODEL_WORKLOAD && !client->disabled &&
           !client->removed;
}

static bool access_is_live(const struct model *model, const struct model_access *token)
{
    return !token->revoked && token->expires_at > model->now && !model->grants[token->grant].ended;
}

static bool grant_is_live(const struct model *model, size_t index)
{
    const struct model_grant *grant = &model->grants[index];
    bool live = grant->redeemed && !grant->ended && model->clients[grant->client].refreshes &&
                grant->expires_at > model->now;
    for (size_t i = 0; i < model->access_count; i++)
        live |= model->access[i].grant == index && access_is_live(model, &model->access[i]);
    return live;
}

static bool is_same_approval(const struct model_grant *a, const struct model_grant *b)
{
    return a->user == b->user && a->client == b->client && a->service == b->service;
}

/* A revocation ends the waiting codes of the same user, client and service. */
static void end_grant(struct model *model, size_t index, bool was_live)
{
    struct model_grant *grant = &model->grants[index];
    for (size_t i = 0; i < model->grant_count && !grant->ended; i++) {
        struct model_grant *code = &model->grants[i];
        if (!code->redeemed && is_same_approval(code, grant)) {
            code->ended |= was_live;
            code->doubtful |= !was_live;
        }
    }
    grant->ended = true;
}

enum verdict model_authorize(const struct model *model, const struct model_grant *wanted)
{
    if (!may_act(model, (struct model_caller){.client = wanted->client, .authentic = true}))
        return VERDICT_BAD_CLIENT;
    if (!model->users[wanted->user].signed_in)
        return VERDICT_SIGN_IN;
    bool remembers = model->clients[wanted->client].on_https && !wanted->device_expires_at;
    for (size_t i = 0; i < model->grant_count && remembers; i++) {
        const struct model_grant *grant = &model->grants[i];
        if (is_same_approval(grant, wanted) && grant->writes >= wanted->writes &&
            !grant->device_expires_at && grant_is_live(model, i))
            return VERDICT_REMEMBERED;
    }
    return VERDICT_ASK;
}

void model_issue_code(struct model *model, const struct model_grant *wanted)
{
    model->grants[model->grant_count] = *wanted;
    model->grants[model->grant_count++].expires_at = model->now + MODEL_CODE_LIFE;
}

static void issue_access(struct model *model, size_t grant, bool read_only, size_t key)
{
    model->grants[grant].key = key;
    model->access[model->access_count++] = (struct model_access){
        .grant = grant,
        .key = key,
        .writes = model->grants[grant].writes && !read_only,
        .expires_at = model->now + MODEL_ACCESS_LIFE,
    };
}

static void issue_refresh(struct model *model, size_t grant)
{
    model->grants[grant].current = model->refresh_count;
    model->grants[grant].expires_at = model->now + MODEL_REFRESH_LIFE;
    model->refresh[model->refresh_count++].grant = grant;
}

static void redeem(struct model *model, size_t code, size_t key)
{
    model->grants[code].redeemed = true;
    issue_access(model, code, false, key);
    if (model->clients[model->grants[code].client].refreshes)
        issue_refresh(model, code);
}

enum verdict model_poll(struct model *model, struct model_caller caller, size_t code)
{
    const struct model_grant *grant = &model->grants[code];
    if (!may_act(model, caller))
        return VERDICT_BAD_CLIENT;
    if (grant->client != caller.client)
        return VERDICT_NOT_YOURS;
    if (grant->device_expires_at <= model->now)
        return VERDICT_DEVICE_EXPIRED;
    if (grant->ended || model->users[grant->user].disabled)
        return VERDICT_GONE;
    if (grant->redeemed)
        return VERDICT_DEVICE_SPENT;
    redeem(model, code, caller.key);
    return VERDICT_POLLED;
}

enum verdict model_present(struct model *model, size_t assertion, size_t key)
{
    struct model_assertion *presented = &model->assertions[assertion];
    const struct model_grant *wanted = &presented->wanted;
    if (model->clients[wanted->client].disabled)
        return VERDICT_BAD_CLIENT;
    if (wanted->expires_at <= model->now)
        return VERDICT_EXPIRED;
    if (presented->spent)
        return VERDICT_ASSERTION_SPENT;
    presented->spent = true;
    if (model->users[wanted->user].disabled)
        return VERDICT_GONE;
    model->grants[model->grant_count] = *wanted;
    redeem(model, model->grant_count++, key);
    return wanted->client == MODEL_APP ? VERDICT_ID_JAG : VERDICT_WORKLOAD;
}

enum verdict model_redeem(struct model *model, struct model_caller caller, size_t code, bool proves)
{
    struct model_grant *grant = &model->grants[code];
    if (!may_act(model, caller))
        return VERDICT_BAD_CLIENT;
    if (grant->ended || model->users[grant->user].disabled)
        return VERDICT_GONE;
    if (grant->client != caller.client || !proves)
        return VERDICT_NOT_YOURS;
    if (grant->named_key && grant->named_key != caller.key)
        return VERDICT_WRONG_KEY;
    if (grant->redeemed) {
        end_grant(model, code, grant_is_live(model, code));
        return VERDICT_CODE_REPLAYED;
    }
    if (grant->expires_at <= model->now)
        return VERDICT_EXPIRED;
    redeem(model, code, caller.key);
    return VERDICT_REDEEMED;
}

enum verdict model_refresh(struct model *model, struct model_caller caller, size_t token,
                           bool read_only)
{
    struct model_refresh *presented = &model->refresh[token];
    struct model_grant *grant = &model->grants[presented->grant];
    if (!may_act(model, caller))
        return VERDICT_BAD_CLIENT;
    if (grant->ended || model->users[grant->user].disabled)
        return VERDICT_GONE;
    if (grant->client != caller.client)
        return VERDICT_NOT_YOURS;
    bool may_change_key = caller.key && !model->clients[grant->client].is_public;
    bool lacks_key = grant->key && grant->key != caller.key && !may_change_key;
    if (lacks_key && !(grant->was_unbound && token != grant->current))
        return VERDICT_WRONG_KEY;
    bool has_grace = presented->used_at + MODEL_GRACE > model->now && (grant->key || !caller.key);
    if (lacks_key || (token != grant->current && !has_grace)) {
        end_grant(model, presented->grant, grant_is_live(model, presented->grant));
        return VERDICT_REFRESH_REPLAYED;
    }
    if (grant->expires_at <= model->now)
        return VERDICT_EXPIRED;
    grant->was_unbound |= !grant->key;
    issue_access(model, presented->grant, read_only, caller.key);
    if (token != grant->current)
        return VERDICT_IN_GRACE;
    presented->used_at = model->now;
    issue_refresh(model, presented->grant);
    return VERDICT_ROTATED;
}

static enum verdict may_revoke(const struct model *model, struct model_caller caller, size_t grant,
                               bool live)
{
    if (!may_act(model, caller))
        return VERDICT_BAD_CLIENT;
    if (model->grants[grant].client != caller.client)
        return live ? VERDICT_NOT_YOURS : VERDICT_IGNORED;
    return VERDICT_REVOKED;
}

enum verdict model_revoke_access(struct model *model, struct model_caller caller, size_t token)
{
    struct model_access *access = &model->access[token];
    bool live = access_is_live(model, access);
    enum verdict verdict = may_revoke(model, caller, access->grant, live);
    if (verdict != VERDICT_REVOKED)
        return verdict;
    access->revoked = true;
    if (grant_is_live(model, access->grant))
        return verdict;
    /* A dead token may have been swept, and its dead grant may then stay for a later revocation. */
    bool ended = model->grants[access->grant].ended || live;
    end_grant(model, access->grant, live);
    model->grants[access->grant].ended = ended;
    return verdict;
}

enum verdict model_revoke_refresh(struct model *model, struct model_caller caller, size_t token)
{
    size_t grant = model->refresh[token].grant;
    bool live = grant_is_live(model, grant);
    enum verdict verdict = may_revoke(model, caller, grant, live);
    if (verdict == VERDICT_REVOKED)
        end_grant(model, grant, live);
    return verdict;
}

void model_untick_write(struct model *model, const struct model_grant *wanted)
{
    for (size_t i = 0; i < model->grant_count; i++) {
        struct model_grant *grant = &model->grants[i];
        if (!is_same_approval(grant, wanted))
            continue;
        grant->ended |= grant->writes && !grant->redeemed;
        grant->writes = false;
    }
    for (size_t i = 0; i < model->access_count; i++)
        model->access[i].writes &= model->grants[model->access[i].grant].writes;
}

bool model_writes_already(const struct model *model, const struct model_grant *wanted)
{
    for (size_t i = 0; i < model->grant_count; i++) {
        const struct model_grant *grant = &model->grants[i];
        if (is_same_approval(grant, wanted) && grant->writes && grant_is_live(model, i))
            return true;
    }
    return false;
}

bool model_access_is_live(const struct model *model, size_t token)
{
    return access_is_live(model, &model->access[token]);
}

void model_end_live_grant(struct model *model, size_t grant)
{
    end_grant(model, grant, true);
}

/* Disabling ends sessions and codes for good, and suspends tokens. */
void model_disable_user(struct model *model, size_t user, bool disabled)
{
    model->users[user].disabled = disabled;
    model->users[user].signed_in &= !disabled;
    for (size_t i = 0; i < model->grant_count; i++)
        model->grants[i].ended |=
            disabled && model->grants[i].user == user && !model->grants[i].redeemed;
}

void model_disable_client(struct model *model, size_t client, bool disabled)
{
    model->clients[client].disabled = disabled;
    for (size_t i = 0; i < model->grant_count; i++)
        model->grants[i].ended |=
            disabled && model->grants[i].client == client && !model->grants[i].redeemed;
}

void model_remove_client(struct model *model, size_t client)
{
    model->clients[client].removed = true;
    for (size_t i = 0; i < model->grant_count; i++)
        model->grants[i].ended |= model->grants[i].client == client;
}

bool model_admits(const struct model *model, size_t token, size_t service, size_t key)
{
    const struct model_grant *grant = &model->grants[model->access[token].grant];
    return access_is_live(model, &model->access[token]) && grant->service == service &&
           model->access[token].key == key && !model->users[grant->user].disabled &&
           !model->clients[grant->client].disabled;
}
