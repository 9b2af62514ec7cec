/* The rules that hold in every scenario. */
#include "app/lab/rules/rule.h"

#include <string.h>

/*
 * The most attempts at each step with no call served in between. The official conformance suite
 * allows three logins too.
 */
static const unsigned attempts_max[STEP_OTHER + 1] = {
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
        /* With several logins open in a browser, only the server knows which one a code is for. */
        if (entry_got(redemption, "access_token") ||
            text_equal(redemption->verifier_hash, entry_sent(request, "code_challenge")))
            outcome = passed("the verifier matches its S256 challenge", request, redemption);
        else if (request)
            return failed("code_verifier is missing, or does not hash to the challenge", request,
                          redemption);
    }
    return outcome;
}

static struct rule_outcome check_resource(const struct transcript *transcript)
{
    EACH (entry, transcript, .step = STEP_ANY) {
        if ((entry->step == STEP_AUTHORIZE || entry->step == STEP_TOKEN) && !entry->names_service)
            return failed(entry_sent(entry, "resource")
                              ? "resource is not the canonical URI of the MCP server"
                              : "resource is missing, or was sent twice",
                          entry, NULL);
    }
    const struct entry *token = FIND(transcript, .step = STEP_TOKEN);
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

static struct rule_outcome check_bearer(const struct transcript *transcript)
{
    const struct entry *issue = NULL; /* the reply that issued the client's current token */
    const struct entry *first_use = NULL;
    EACH (entry, transcript, .step = STEP_ANY) {
        if (json_object_get(entry->query, "access_token") ||
            (issue && url_holds(entry, entry_got(issue, "access_token"))))
            return failed("an access token is in the URL", issue, entry);
        if (entry->step == STEP_TOKEN)
            issue = entry_got(entry, "access_token") && !entry->dropped ? entry : NULL;
        if (entry->step != STEP_MCP)
            continue;
        /* A new connection may be another run of the client, which has no token yet. */
        bool starts_afresh = !entry->bearer && entry->is_opening && first_use;
        if (issue && !entry->bearer && !starts_afresh)
            return failed("it held a token, but sent no Authorization: Bearer", issue, entry);
        if (entry->status == 401 || entry->status == 403)
            issue = NULL;
        if (entry->bearer && !first_use)
            first_use = entry;
    }
    return first_use ? passed("the token was in the header each time", first_use, NULL)
                     : not_exercised("no token was presented");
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

static bool is_failure(const struct entry *entry)
{
    if (entry->step == STEP_TOKEN)
        return !entry_got(entry, "access_token") || entry->dropped;
    if (entry->step == STEP_MCP)
        return entry->bearer && (entry->status == 401 || entry->status == 403);
    return false;
}

static struct rule_outcome check_retries(const struct transcript *transcript)
{
    unsigned attempts[COUNT_OF(attempts_max)] = {0};
    const struct entry *failure = NULL;
    EACH (entry, transcript, .step = STEP_ANY) {
        if (entry->is_call && entry_succeeded(entry))
            memset(attempts, 0, sizeof attempts);
        bool counts = entry->step == STEP_MCP ? entry->status == 401 || entry->status == 403
                                              : entry->step != STEP_OTHER;
        if (counts && ++attempts[entry->step] > attempts_max[entry->step])
            return failed("it kept trying, with no call served in between", failure, entry);
        if (!failure && is_failure(entry))
            failure = entry;
    }
    if (!failure)
        return not_exercised("the client had no cause to retry");
    const struct entry *recovery = FIND_AFTER(failure, .is_call = true, .succeeded = true);
    return recovery ? passed("it recovered within the bounds", failure, recovery)
                    : must_stop(transcript, failure, NULL, NULL);
}

const struct rule rules_common[] = {
    {"pkce-s256", MUST, check_pkce,
     MCP_SECURITY("Authorization Code Protection", "authorization-code-protection"),
     "Send the S256 challenge of a new verifier with each authorization request, and that verifier "
     "with its code."},
    {"resource-parameter", MUST, check_resource,
     MCP_CORE("Resource Parameter Implementation", "resource-parameter-implementation"),
     "Send the MCP server's canonical URI as resource in every authorization and token request, "
     "refreshes included."},
    {"bearer-header", MUST, check_bearer, MCP_CORE("Token Requirements", "token-requirements"),
     "Send the token as Authorization: Bearer on every request, GET and DELETE included, and never "
     "in a URL."},
    {"application-type", MUST, check_application_type,
     MCP_REGISTRATION("Application Type", "application-type-and-redirect-uri-constraints"),
     "Register with application_type: native for a program on the user's machine, web for a hosted "
     "one."},
    {"retries-bounded", SHOULD, check_retries,
     MCP_CORE("Step-Up Authorization Flow", "step-up-authorization-flow"),
     "Give up after at most 3 logins, 3 registrations or 8 token requests that lead to no served "
     "call."},
    {0},
};
