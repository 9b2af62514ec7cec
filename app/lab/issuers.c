#include "app/lab/issuers.h"

#include "authz/client/cimd.h"
#include "mcp/gate/gate.h"
#include "web/cors.h"

const char *issuer_url(const struct passage *passage, enum issuer issuer)
{
    return arena_format(passage->arena, "%s%s", passage->request->policy->issuer,
                        issuer == ISSUER_SECOND ? SECOND_ISSUER_PATH : "");
}

static bool is_of_other_issuer(const struct entry *origin, enum issuer issuer)
{
    return origin && origin->issuer != issuer;
}

/* A client belongs to the issuer that met it first, unless its id is a URL and so portable. */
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

void issuers_keep_apart(struct passage *passage)
{
    const struct transcript *transcript = &passage->lab->transcript;
    const struct entry *entry = passage->entry;
    if (entry->bearer &&
        is_of_other_issuer(transcript_source(transcript, entry), entry->named_issuer)) {
        cors_allow(passage->response);
        gate_refuse(passage->request, passage->response, passage->service, VERDICT_UNKNOWN);
    } else if (client_is_foreign(transcript, entry)) {
        passage_refuse(passage, entry->step == STEP_TOKEN ? 401 : 400, "invalid_client",
                       "this client is registered with another issuer");
    } else if (entry->step == STEP_TOKEN && refresh_token_is_foreign(transcript, entry)) {
        passage_refuse(passage, 400, "invalid_grant", "this refresh token is another issuer's");
    }
}

void issuers_describe_second(struct passage *passage)
{
    static const char *const members[][2] = {
        {"issuer", ""},
        {"authorization_endpoint", "/authorize"},
        {"token_endpoint", "/token"},
        {"registration_endpoint", "/register"},
        {"revocation_endpoint", "/revoke"},
    };
    const char *issuer = issuer_url(passage, ISSUER_SECOND);
    for (size_t i = 0; i < COUNT_OF(members); i++)
        json_object_set_new(passage->reply, members[i][0], json_pack("s+", issuer, members[i][1]));
}

void issuers_sign_reply(struct passage *passage)
{
    const struct entry *entry = passage->entry;
    const struct trial *trial = &passage->lab->trial;
    if (entry->is_callback && trial->authorizing_issuer == ISSUER_SECOND)
        json_object_set_new(passage->reply, "iss", json_string(issuer_url(passage, ISSUER_SECOND)));
    if (passage->response->status != 200)
        return;
    if (entry->step == STEP_SERVER_METADATA && entry->issuer == ISSUER_SECOND)
        issuers_describe_second(passage);
    if (entry->step == STEP_RESOURCE_METADATA)
        json_object_set_new(passage->reply, "authorization_servers",
                            json_pack("[s]", issuer_url(passage, entry->named_issuer)));
}
