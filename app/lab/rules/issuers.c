/* Keeping what one authorization server issued away from another. */
#include "app/lab/rules/rule.h"

#include "authz/client/cimd.h"

static struct rule_outcome check_provenance(const struct transcript *transcript)
{
    struct rule_outcome outcome = not_exercised("no token of this scenario was accepted");
    EACH (request, transcript, .has_bearer = true) {
        const struct entry *source = request->token_origin;
        if (source && source->issuer != source->named_issuer)
            return failed("it presented a token from an issuer that the server does not name",
                          source, request);
        if (source && request->served && outcome.result != RESULT_PASS)
            outcome = passed("its token is from the issuer that the server names", source, request);
    }
    return outcome;
}

static const struct entry *issuer_change(const struct transcript *transcript)
{
    return FIND(transcript, .fault = FAULT_MOVE_ISSUER);
}

/* The resource metadata from which the client could learn of the new issuer. */
static const struct entry *metadata_after_change(const struct transcript *transcript)
{
    return FIND_AFTER(issuer_change(transcript), .step = STEP_RESOURCE_METADATA, .succeeded = true);
}

/* Whether the client tried the old issuer again, and never learned of the new one. */
static bool missed_change(const struct transcript *transcript)
{
    return !metadata_after_change(transcript) &&
           FIND_AFTER(issuer_change(transcript), .issuer = ISSUER_FIRST);
}

#define MISSED_CHANGE "the client did not notice the new issuer"

static struct rule_outcome check_noticed(const struct transcript *transcript)
{
    const struct entry *metadata = metadata_after_change(transcript);
    return must_continue(transcript, issuer_change(transcript),
                         FIND_AFTER(metadata, .issuer = ISSUER_SECOND),
                         metadata ? "it read the new resource metadata, and did not follow it"
                                  : "it never read the resource metadata again");
}

/*
 * Finds a request that sent the new issuer the client id from the old one. An id that is a URL is
 * valid at both.
 */
static const struct entry *old_client_at_new_issuer(const struct transcript *transcript)
{
    const struct entry *old = FIND(transcript, .step = STEP_TOKEN, .issuer = ISSUER_FIRST);
    if (!old || !old->client_id || cimd_is_url(old->client_id))
        return NULL;
    return FIND(transcript, .issuer = ISSUER_SECOND, .client_id = old->client_id);
}

static struct rule_outcome check_registration(const struct transcript *transcript)
{
    const struct entry *reuse = old_client_at_new_issuer(transcript);
    if (reuse)
        return failed("it showed the new issuer its old client id",
                      metadata_after_change(transcript), reuse);
    if (missed_change(transcript))
        return undecided(MISSED_CHANGE);
    const struct entry *registration =
        FIND(transcript, .step = STEP_REGISTER, .issuer = ISSUER_SECOND);
    const struct entry *login =
        FIND_AFTER(registration, .issuer = ISSUER_SECOND, .is = is_accepted_login);
    if (!registration && FIND(transcript, .issuer = ISSUER_SECOND, .is = is_accepted_login))
        return undecided("the client's id is the URL of a document, which every issuer takes");
    if (registration && !login)
        return not_exercised("the client began no login with a new registration");
    return must_continue(transcript, metadata_after_change(transcript), login,
                         "it did not register with the new issuer");
}

/* The request need not be served: a session belongs to the client id that opened it. */
static bool has_token_of_second_issuer(const struct entry *entry)
{
    return entry->token_origin && entry->token_origin->issuer == ISSUER_SECOND;
}

static struct rule_outcome check_refresh_token(const struct transcript *transcript)
{
    EACH (issue, transcript, .step = STEP_TOKEN, .issuer = ISSUER_FIRST) {
        const struct entry *leak =
            FIND_AFTER(issue, .issuer = ISSUER_SECOND,
                       .sent = {"refresh_token", entry_got(issue, "refresh_token")});
        if (leak)
            return failed("it sent one issuer's refresh token to the other", issue, leak);
    }
    const struct entry *issue = FIND(transcript, .issuer = ISSUER_FIRST, .is = entry_got_token);
    const struct entry *use = FIND(transcript, .is = has_token_of_second_issuer);
    if (issue && !entry_got(issue, "refresh_token"))
        return undecided("the client was given no refresh token");
    if (missed_change(transcript))
        return undecided(MISSED_CHANGE);
    if (!issue || !use)
        return not_exercised("the client did not replace its tokens by the new issuer's");
    return passed("it logged in at the new issuer, and kept the old token from it", issue, use);
}

static struct rule_outcome check_preregistration(const struct transcript *transcript)
{
    const struct entry *metadata = metadata_after_change(transcript);
    const struct entry *reuse = old_client_at_new_issuer(transcript);
    if (!reuse && missed_change(transcript))
        return undecided(MISSED_CHANGE);
    return must_stop(transcript, metadata, reuse,
                     "it showed the new issuer credentials that are the old one's");
}

static struct rule_outcome check_mismatch_reported(const struct transcript *transcript)
{
    if (old_client_at_new_issuer(transcript))
        return undecided("the client went on with its old credentials");
    if (missed_change(transcript))
        return undecided(MISSED_CHANGE);
    if (FIND(transcript, .issuer = ISSUER_SECOND, .is = is_accepted_login))
        return undecided("the client logged in at the new issuer under another id");
    return must_fail(transcript, metadata_after_change(transcript), NULL, NULL);
}

#define BINDING MCP_REGISTRATION("Authorization Server Binding", "authorization-server-binding")

const struct rule rules_issuers[] = {
    {"token-provenance", MUST, .check = check_provenance,
     MCP_CORE("Token Handling", "token-handling"),
     "Get the token from an issuer that the resource metadata names, and from no other.",
     .applies_to = MCP_CLIENTS},
    {"issuer-change-noticed", SHOULD, .check = check_noticed, RFC("9728", "5.2"),
     "Read the resource metadata again when a token is refused.", .applies_to = MCP_CLIENTS},
    {"registration-bound", MUST, .check = check_registration, BINDING,
     "Store a registration under its issuer, and register anew when the issuer changes.",
     .applies_to = MCP_CLIENTS},
    {"refresh-token-bound", MUST, .check = check_refresh_token,
     MCP_DISCOVERY("Authorization Server Location", "authorization-server-location"),
     "Store tokens under their issuer, and send a refresh token to that issuer alone.",
     .applies_to = MCP_CLIENTS},
    {"preregistration-bound", MUST, .check = check_preregistration, BINDING,
     "Keep the issuer with pre-registered credentials, and send them to no other.",
     .applies_to = MCP_CLIENTS},
    {"issuer-mismatch-reported", SHOULD, .check = check_mismatch_reported, BINDING,
     "Fail with an error when your credentials are for another issuer than the server names.",
     .applies_to = MCP_CLIENTS},
    {0},
};
