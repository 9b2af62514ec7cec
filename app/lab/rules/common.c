/* The rules that hold in every scenario. */
#include "app/lab/rules/rule.h"

#include <string.h>

/*
 * The most attempts at each step with no call served in between. The official conformance suite
 * allows three logins too. A step that is not listed has no bound.
 */
static const unsigned attempts_max[STEP_COUNT] = {
    [STEP_MCP] = 16,     [STEP_RESOURCE_METADATA] = 32, [STEP_SERVER_METADATA] = 32,
    [STEP_REGISTER] = 3, [STEP_AUTHORIZE] = 3,          [STEP_TOKEN] = 8,
};

/* The authorization request that a token request's code answers. */
static const struct entry *request_behind_code(const struct transcript *transcript,
                                               const struct entry *redemption)
{
    const struct entry *callback =
        FIND(transcript, .is_callback = true, .got = {"code", entry_sent(redemption, "code")});
    const struct entry *latest = NULL;
    EACH (request, transcript, .step = STEP_AUTHORIZE) {
        if (callback && request->number <= callback->number)
            latest = request;
    }
    return latest;
}

static struct rule_outcome check_pkce(const struct transcript *transcript)
{
    struct rule_outcome outcome = not_exercised("no code was redeemed");
    EACH (request, transcript, .step = STEP_AUTHORIZE) {
        if (!entry_sent(request, "code_challenge") ||
            !text_equal(entry_sent(request, "code_challenge_method"), "S256"))
            return failed("the authorization request has no S256 challenge", request, NULL);
    }
    EACH (redemption, transcript, .step = STEP_TOKEN, .grant_type = "authorization_code") {
        const struct entry *request = request_behind_code(transcript, redemption);
        const char *hash = redemption->verifier_hash;
        /* With several logins open in a browser, only the server knows which one a code is for. */
        bool may_be_for_another =
            request && !request->is_callback && FIND(transcript, .sent = {"code_challenge", hash});
        if (entry_got(redemption, "access_token") ||
            text_equal(hash, entry_sent(request, "code_challenge")))
            outcome = passed("the verifier matches its S256 challenge", request, redemption);
        else if (request && !may_be_for_another)
            return failed("code_verifier is missing, or does not hash to the challenge", request,
                          redemption);
    }
    return outcome;
}

static struct rule_outcome check_resource(const struct transcript *transcript)
{
    EACH (entry, transcript, .step = STEP_ANY) {
        if ((entry->step == STEP_AUTHORIZE || entry->step == STEP_TOKEN) && !entry->names_service &&
            !entry_may_lack_resource(transcript, entry))
            return failed(entry_sent(entry, "resource")
                              ? "resource is not the canonical URI of the MCP server"
                              : "resource is missing, or was sent twice",
                          entry, NULL);
    }
    const struct entry *token = FIND(transcript, .step = STEP_TOKEN);
    if (token && !token->names_service)
        return undecided("the client presented an ID-JAG, which needs no resource beside it");
    return token ? passed("each request named the MCP server",
                          FIND(transcript, .step = STEP_AUTHORIZE), token)
                 : not_exercised("no token was requested");
}

static bool url_holds(const struct entry *entry, const char *token)
{
    const char *name;
    json_t *value;
    json_object_foreach (entry->query, name, value) {
        if (json_is_string(value) && strstr(json_string_value(value), token))
            return true;
    }
    return strstr(entry->path, token) != NULL;
}

/*
 * Finds a request without the token of the reply `issue`, at a time when the client had that token
 * and no reason to doubt it. Until the client has used it, the reply may still be on its way.
 */
static const struct entry *request_without_token(const struct transcript *transcript,
                                                 const struct entry *issue)
{
    const struct entry *use = FIND_AFTER(issue, .bearer = entry_got(issue, "access_token"));
    if (!use && (!transcript->ending.known || transcript->ending.timed_out))
        return NULL;
    for (const struct entry *entry = issue->next; entry; entry = entry->next) {
        if (entry->step == STEP_TOKEN || entry_is_setback(entry) || may_have_expired(issue, entry))
            return NULL;
        if (entry->step != STEP_MCP || entry->bearer || precedes(entry, use))
            continue;
        /* A new connection may be that of another part of the client, which has no token yet. */
        return use && entry->is_opening ? NULL : entry;
    }
    return NULL;
}

static struct rule_outcome check_bearer(const struct transcript *transcript)
{
    const struct entry *latest = NULL;
    EACH (entry, transcript, .step = STEP_ANY) {
        if (json_object_get(entry->query, "access_token") ||
            (latest && url_holds(entry, entry_got(latest, "access_token"))))
            return failed("an access token is in the URL", latest, entry);
        if (!entry_got_token(entry))
            continue;
        latest = entry;
        const struct entry *bare = request_without_token(transcript, entry);
        if (bare)
            return failed("it held a token, but sent no Authorization: Bearer", entry, bare);
    }
    const struct entry *call = FIND(transcript, .is_call = true, .served = true);
    if (!call)
        return not_exercised("no call was served with a token");
    if (why_cut_short(transcript))
        return not_exercised(why_cut_short(transcript));
    return passed("the token was in the header each time", call->token_origin, call);
}

static struct rule_outcome check_application_type(const struct transcript *transcript)
{
    struct rule_outcome outcome = not_exercised("the client did not register");
    EACH (entry, transcript, .step = STEP_REGISTER) {
        const char *type = entry_sent(entry, "application_type");
        if (!text_equal(type, "native") && !text_equal(type, "web"))
            return failed("the registration has no application_type of native or web", entry, NULL);
        outcome = passed("the registration has an application_type", entry, NULL);
    }
    return outcome;
}

/* A control gives cause for more attempts, and so does a working token that lasts only a second. */
static bool restarts_count(const struct entry *entry)
{
    const struct entry *issue = entry->served ? entry->token_origin : NULL;
    return entry_is_goal(entry) || entry->step == STEP_CONTROL ||
           (issue && issue->faults[FAULT_TOKEN_SHORT]);
}

/*
 * Finds the request that is one attempt too many. A token request that succeeds is an attempt only
 * if it answers a refused token.
 */
static const struct entry *excess_attempt(const struct entry *from)
{
    unsigned attempts[STEP_COUNT] = {0};
    bool token_was_refused = false;
    for (const struct entry *entry = from; entry; entry = entry->next) {
        bool is_attempt = attempts_max[entry->step] > 0;
        if (restarts_count(entry))
            memset(attempts, 0, sizeof attempts);
        if (entry->step == STEP_MCP) {
            is_attempt = entry->status == 401 || entry->status == 403;
            token_was_refused |= entry_is_setback(entry);
        } else if (entry->step == STEP_TOKEN) {
            is_attempt = token_was_refused || entry_is_setback(entry);
            token_was_refused = false;
        }
        if (is_attempt && ++attempts[entry->step] > attempts_max[entry->step])
            return entry;
    }
    return NULL;
}

static struct rule_outcome check_retries(const struct transcript *transcript)
{
    const struct entry *setback = FIND(transcript, .is = entry_is_setback);
    const struct entry *excess = excess_attempt(transcript->first);
    const struct entry *over_all_runs = excess_attempt(transcript->first_attempt);
    /* Whoever gives an exit status has run one process. */
    if (!excess && transcript->ending.has_status)
        excess = over_all_runs;
    if (excess)
        return failed("it kept trying, with no call served in between",
                      precedes(setback, excess) ? setback : NULL, excess);
    if (over_all_runs)
        return undecided("the client has started over several times with no call served, which "
                         "is a loop unless you started it each time");
    if (!setback)
        return not_exercised("the client had no cause to retry");
    const struct entry *recovery = FIND_AFTER(setback, .is = entry_is_goal);
    return recovery ? passed("it recovered within the bounds", setback, recovery)
                    : must_stop(transcript, setback, NULL, NULL);
}

const struct rule rules_common[] = {
    {"pkce-s256", MUST, .check = check_pkce,
     MCP_SECURITY("Authorization Code Protection", "authorization-code-protection"),
     "Send the S256 challenge of a new verifier with each authorization request, and that verifier "
     "with its code.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("9700", "2.1.1")}},
    {"resource-parameter", MUST, .check = check_resource,
     MCP_CORE("Resource Parameter Implementation", "resource-parameter-implementation"),
     "Send the MCP server's canonical URI as resource in every authorization and token request, "
     "refreshes included.",
     .applies_to = MCP_CLIENTS},
    {"bearer-header", MUST, .check = check_bearer,
     MCP_CORE("Token Requirements", "token-requirements"),
     "Send the token as Authorization: Bearer on every request, GET and DELETE included, and never "
     "in a URL.",
     .applies_to = MCP_CLIENTS},
    {"application-type", MUST, .check = check_application_type,
     MCP_REGISTRATION("Application Type", "application-type-and-redirect-uri-constraints"),
     "Register with application_type: native for a program on the user's machine, web for a hosted "
     "one.",
     .applies_to = MCP_CLIENTS},
    {"retries-bounded", SHOULD, .check = check_retries,
     MCP_CORE("Step-Up Authorization Flow", "step-up-authorization-flow"),
     "Give up after at most 3 logins, 3 registrations or 8 token requests that lead to no served "
     "call.",
     .applies_to = MCP_CLIENTS},
    {0},
};
