#include "app/lab/filter/issuers.h"

#include "authz/client/cimd.h"
#include "mcp/gate/gate.h"
#include "web/cors.h"

const char *issuer_url(const struct lab_exchange *exchange, enum issuer issuer)
{
    return arena_format(exchange->arena, "%s%s", exchange->request->policy->issuer,
                        issuer == ISSUER_SECOND ? SECOND_ISSUER_PATH : "");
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
           is_of_other_issuer(FIND(transcript, .client_id = entry->client_id), entry->issuer);
}

static bool refresh_token_is_foreign(const struct transcript *transcript, const struct entry *entry)
{
    const char *token = entry_sent(entry, "refresh_token");
    return is_of_other_issuer(FIND(transcript, .got = {"refresh_token", token}), entry->issuer);
}

void issuers_refuse_foreign(struct lab_exchange *exchange)
{
    const struct transcript *transcript = &exchange->lab->transcript;
    const struct entry *entry = exchange->entry;
    if (entry->bearer &&
        is_of_other_issuer(transcript_token_origin(transcript, entry), entry->named_issuer)) {
        cors_allow(exchange->response);
        gate_refuse(exchange->request, exchange->response, exchange->service, VERDICT_UNKNOWN);
    } else if (client_is_foreign(transcript, entry)) {
        lab_exchange_refuse(exchange, entry->step == STEP_TOKEN ? 401 : 400, "invalid_client",
                            "this client is registered with another issuer");
    } else if (entry->step == STEP_TOKEN && refresh_token_is_foreign(transcript, entry)) {
        lab_exchange_refuse(exchange, 400, "invalid_grant",
                            "this refresh token is another issuer's");
    }
}

void issuers_describe_second(struct lab_exchange *exchange)
{
    static const char *const members[][2] = {
        {"issuer", ""},
        {"authorization_endpoint", "/authorize"},
        {"token_endpoint", "/token"},
        {"registration_endpoint", "/register"},
        {"revocation_endpoint", "/revoke"},
    };
    const char *issuer = issuer_url(exchange, ISSUER_SECOND);
    for (size_t i = 0; i < COUNT_OF(members); i++)
        json_object_set_new(exchange->reply, members[i][0], json_pack("s+", issuer, members[i][1]));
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
