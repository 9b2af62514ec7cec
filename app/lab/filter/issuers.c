#include "app/lab/filter/issuers.h"

#include "authz/client/cimd.h"
#include "mcp/gate/gate.h"
#include "web/cors.h"

#include <string.h>

const char *issuer_url(const struct lab_exchange *exchange, enum issuer issuer)
{
    return arena_format(exchange->arena, "%s%s", exchange->lab->policy->issuer,
                        issuer == ISSUER_SECOND ? SECOND_ISSUER_PATH : "");
}

const struct policy *issuers_second_policy(struct arena *arena, const struct policy *policy)
{
    struct policy *second = arena_new(arena, sizeof *second);
    *second = *policy;
    second->issuer = arena_format(arena, "%s" SECOND_ISSUER_PATH, policy->issuer);
    return second;
}

static void release_policy(void *policy)
{
    policy_release(policy);
}

/* The pages, and the URL at which a client manages its registration, exist only once. */
void issuers_choose_policy(struct lab_exchange *exchange)
{
    const struct entry *entry = exchange->entry;
    struct http_request *request = exchange->request;
    bool is_page = entry->step == STEP_PUSHED_LOGIN ||
                   (entry->step == STEP_AUTHORIZE && !entry_is_push(entry));
    if (entry->issuer != ISSUER_SECOND || entry->place || is_page || entry->step == STEP_REGISTER)
        return;
    arena_defer(exchange->arena, release_policy, (void *)request->policy);
    request->policy = policy_retain(exchange->lab->second_policy);
}

static bool is_of_other_issuer(const struct entry *origin, enum issuer issuer)
{
    return origin && origin->issuer != issuer;
}

/*
 * A client belongs to the first issuer that saw it, unless its id is a URL, which any issuer takes.
 */
static bool client_is_foreign(const struct transcript *transcript, const struct entry *entry)
{
    return entry->client_id && !cimd_is_url(entry->client_id) &&
           is_of_other_issuer(FIND_IN_ANY_RUN(transcript, .client_id = entry->client_id),
                              entry->issuer);
}

static bool refresh_token_is_foreign(const struct transcript *transcript, const struct entry *entry)
{
    const char *token = entry_sent(entry, "refresh_token");
    return is_of_other_issuer(FIND_IN_ANY_RUN(transcript, .got = {"refresh_token", token}),
                              entry->issuer);
}

static bool introspects_foreign_token(const struct lab_exchange *exchange)
{
    const struct lab *lab = exchange->lab;
    if (!text_equal(exchange->request->path, "/introspect"))
        return false;
    const char *token = redact_secret((struct redactor){lab->salt, exchange->arena},
                                      lab_exchange_parameter(exchange, "token"));
    return is_of_other_issuer(FIND_IN_ANY_RUN(&lab->transcript, .got = {"access_token", token}),
                              exchange->entry->issuer);
}

void issuers_refuse_foreign(struct lab_exchange *exchange)
{
    const struct transcript *transcript = &exchange->lab->transcript;
    const struct entry *entry = exchange->entry;
    if (is_of_other_issuer(entry->token_origin, entry->named_issuer)) {
        cors_allow(exchange->response);
        gate_refuse(exchange->request, exchange->response, exchange->service, VERDICT_UNKNOWN);
    } else if (client_is_foreign(transcript, entry)) {
        lab_exchange_refuse(exchange, entry->step == STEP_TOKEN ? 401 : 400, "invalid_client",
                            "this client is registered with another issuer");
    } else if (entry->step == STEP_TOKEN && refresh_token_is_foreign(transcript, entry)) {
        lab_exchange_refuse(exchange, 400, "invalid_grant",
                            "this refresh token is another issuer's");
    } else if (introspects_foreign_token(exchange)) {
        lab_exchange_set_parameter(exchange, "token", "unknown");
    }
}

void issuers_describe_second(struct lab_exchange *exchange)
{
    const char *first = exchange->lab->policy->issuer;
    const char *second = issuer_url(exchange, ISSUER_SECOND);
    const char *name;
    json_t *value;
    json_object_foreach (exchange->reply, name, value) {
        const char *url = json_string_value(value);
        if (text_equal(name, "issuer"))
            json_string_set(value, second);
        else if (slice_starts_with(slice_of(url), first) && lab_has_endpoint(url + strlen(first)))
            json_string_set(value,
                            arena_format(exchange->arena, "%s%s", second, url + strlen(first)));
    }
}

void issuers_name_in_reply(struct lab_exchange *exchange)
{
    const struct entry *entry = exchange->entry;
    const struct scenario_state *state = &exchange->lab->state;
    if (entry->is_callback && state->authorizing_issuer == ISSUER_SECOND)
        json_object_set_new(exchange->reply, "iss",
                            json_string(issuer_url(exchange, ISSUER_SECOND)));
    if (exchange->response->status != 200)
        return;
    if (entry->step == STEP_SERVER_METADATA && entry->issuer == ISSUER_SECOND)
        issuers_describe_second(exchange);
    if (entry->step == STEP_RESOURCE_METADATA)
        json_object_set_new(exchange->reply, "authorization_servers",
                            json_pack("[s]", issuer_url(exchange, entry->named_issuer)));
}
