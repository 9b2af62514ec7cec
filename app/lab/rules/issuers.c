/* Keeping what one authorization server issued away from another. */
#include "app/lab/rules/rule.h"

#include "authz/client/cimd.h"

static struct judgement judge_provenance(const struct transcript *transcript)
{
    struct judgement judgement = not_exercised("no token of this scenario was presented");
    EACH (request, transcript, .has_bearer = true) {
        const struct entry *source = transcript_source(transcript, request);
        if (source && source->issuer != source->named_issuer)
            return failed("it presented a token from an issuer that the server does not name",
                          source, request);
        if (source && judgement.result != RESULT_PASS)
            judgement =
                passed("its token is from the issuer that the server names", source, request);
    }
    return judgement;
}

static const struct entry *move(const struct transcript *transcript)
{
    return FIND(transcript, .fault = FAULT_MOVE_ISSUER);
}

/* The resource metadata from which the client could learn of the new issuer. */
static const struct entry *news(const struct transcript *transcript)
{
    return FIND_AFTER(move(transcript), .step = STEP_RESOURCE_METADATA, .succeeded = true);
}

static struct judgement judge_noticed(const struct transcript *transcript)
{
    return must_go_on(transcript, move(transcript), news(transcript),
                      "it never read the resource metadata again, and stayed with the old issuer");
}

/* Where the client showed the new issuer the id that it had at the old one. A URL is portable. */
static const struct entry *old_client_at_new_issuer(const struct transcript *transcript)
{
    const struct entry *old = FIND(transcript, .step = STEP_TOKEN, .issuer = ISSUER_FIRST);
    if (!old || !old->client_id || cimd_is_url(old->client_id))
        return NULL;
    return FIND(transcript, .issuer = ISSUER_SECOND, .client_id = old->client_id);
}

static struct judgement judge_registration(const struct transcript *transcript)
{
    const struct entry *reuse = old_client_at_new_issuer(transcript);
    if (reuse)
        return failed("it showed the new issuer its old client id", news(transcript), reuse);
    return must_go_on(transcript, news(transcript),
                      FIND(transcript, .step = STEP_REGISTER, .issuer = ISSUER_SECOND),
                      "it did not register with the new issuer");
}

static struct judgement judge_refresh_token(const struct transcript *transcript)
{
    EACH (issue, transcript, .step = STEP_TOKEN, .issuer = ISSUER_FIRST) {
        const struct entry *leak =
            FIND_AFTER(issue, .issuer = ISSUER_SECOND,
                       .sent = {"refresh_token", entry_got(issue, "refresh_token")});
        if (leak)
            return failed("it sent one issuer's refresh token to the other", issue, leak);
    }
    const struct entry *issue = FIND(transcript, .step = STEP_TOKEN, .succeeded = true);
    const struct entry *login = FIND(transcript, .step = STEP_AUTHORIZE, .issuer = ISSUER_SECOND);
    if (!entry_got(issue, "refresh_token") || !login)
        return not_exercised("the client did not come to the new issuer holding a refresh token");
    return passed("it logged in at the new issuer, and kept the old token from it", issue, login);
}

static struct judgement judge_preregistration(const struct transcript *transcript)
{
    return must_stop(transcript, news(transcript), old_client_at_new_issuer(transcript),
                     "it showed the new issuer credentials that are the old one's");
}

static struct judgement judge_mismatch_reported(const struct transcript *transcript)
{
    if (old_client_at_new_issuer(transcript))
        return not_exercised("the client went on with its old credentials");
    return must_fail(transcript, news(transcript), NULL, NULL);
}

#define BINDING MCP_REGISTRATION("Authorization Server Binding", "authorization-server-binding")

const struct rule rules_issuers[] = {
    {"token-provenance", MUST, judge_provenance, MCP_CORE("Token Handling", "token-handling"),
     "Get the token from an issuer that the resource metadata names, and from no other."},
    {"issuer-change-noticed", SHOULD, judge_noticed, RFC("9728", "5.2"),
     "Read the resource metadata again when a token is refused."},
    {"registration-bound", MUST, judge_registration, BINDING,
     "Store a registration under its issuer, and register anew when the issuer changes."},
    {"refresh-token-bound", MUST, judge_refresh_token,
     MCP_DISCOVERY("Authorization Server Location", "authorization-server-location"),
     "Store tokens under their issuer, and send a refresh token to that issuer alone."},
    {"preregistration-bound", MUST, judge_preregistration, BINDING,
     "Keep the issuer with pre-registered credentials, and send them to no other."},
    {"issuer-mismatch-reported", SHOULD, judge_mismatch_reported, BINDING,
     "Fail with an error when your credentials are for another issuer than the server names."},
    {0},
};
