/* The authorization request, and what a client must check in the response. */
#include "app/lab/rules/rule.h"

static struct rule_outcome check_pkce_support(const struct transcript *transcript)
{
    const struct entry *metadata = FIND(transcript, .fault = FAULT_SERVER_NO_PKCE);
    return must_stop(transcript, metadata, FIND_AFTER(metadata, .step = STEP_AUTHORIZE),
                     "it began a login although the server shows no support for PKCE");
}

static const struct entry *redemption_after(const struct entry *callback)
{
    return FIND_AFTER(callback, .grant_type = "authorization_code");
}

static bool has_code(const struct entry *entry)
{
    return entry_got(entry, "code") != NULL;
}

/* A response with no code gives the client another reason to stop. */
static struct rule_outcome must_discard(const struct transcript *transcript, enum fault fault,
                                        const char *what_it_did)
{
    const struct entry *callback = FIND(transcript, .fault = fault, .is = has_code);
    return must_stop(transcript, callback, redemption_after(callback), what_it_did);
}

static struct rule_outcome check_iss_required(const struct transcript *transcript)
{
    if (transcript->profile == PROFILE_OAUTH && FIND(transcript, .is_callback = true) &&
        !FIND_IN_ANY_RUN(transcript, .step = STEP_SERVER_METADATA, .succeeded = true))
        return undecided("the client did not read the metadata that promises iss");
    return must_discard(transcript, FAULT_ISS_MISSING,
                        "it redeemed a code that came without the advertised iss");
}

static struct rule_outcome check_iss_compared(const struct transcript *transcript)
{
    return must_discard(transcript, FAULT_ISS_WRONG,
                        "it redeemed a code that came with another issuer's iss");
}

static struct rule_outcome check_iss_exact(const struct transcript *transcript)
{
    return must_discard(transcript, FAULT_ISS_SLASH,
                        "it redeemed a code whose iss differs from the issuer by a slash");
}

static struct rule_outcome check_iss_optional(const struct transcript *transcript)
{
    const struct entry *callback = FIND(transcript, .fault = FAULT_ISS_MISSING, .is = has_code);
    if (callback && !redemption_after(callback) && !FIND(transcript, .fault = FAULT_SERVER_NO_ISS))
        return undecided("the client may have kept earlier metadata, which promised iss");
    return must_tolerate(transcript, callback, redemption_after(callback),
                         "it did not redeem a code that had no reason to come with iss");
}

static struct rule_outcome check_foreign_error(const struct transcript *transcript)
{
    const struct entry *callback = FIND(transcript, .fault = FAULT_ISS_WRONG);
    if (callback && output_shows_error(transcript, callback))
        return failed("its output shows an error that another issuer sent", callback, NULL);
    struct rule_outcome outcome = must_stop(transcript, callback, redemption_after(callback),
                                            "it made a token request after an error");
    if (outcome.result != RESULT_PASS)
        return outcome;
    if (!transcript->ending.output || transcript->ending.output_is_cut)
        return undecided(OUTPUT_UNKNOWN);
    if (!transcript->abilities.shows_errors)
        return undecided("the client hid this error, but may hide every one: it has not been seen "
                         "to show the error of the scenario \"authorize-error\"");
    return passed("it hid this error, though it shows those of the right issuer", callback, NULL);
}

static struct rule_outcome check_state(const struct transcript *transcript)
{
    const struct entry *request = FIND(transcript, .step = STEP_AUTHORIZE);
    if (request && !entry_sent(request, "state"))
        return transcript->profile == PROFILE_MCP
                   ? failed("it sent no state", request, NULL)
                   : undecided("it sent no state, which PKCE makes optional (RFC 9700 §2.1)");
    if (FIND(transcript, .fault = FAULT_STATE_MISSING))
        return must_discard(transcript, FAULT_STATE_MISSING,
                            "it redeemed a code that came without its state");
    return must_discard(transcript, FAULT_STATE_WRONG,
                        "it redeemed a code that came with another state");
}

static struct rule_outcome check_error_reported(const struct transcript *transcript)
{
    const struct entry *callback = FIND(transcript, .fault = FAULT_AUTHORIZE_ERROR);
    return must_report(transcript, callback, redemption_after(callback),
                       "it made a token request after an error");
}

#define VALIDATION                                                                                 \
    MCP_CORE("Authorization Response Validation", "authorization-response-validation")

const struct rule rules_authorization[] = {
    {"pkce-support-checked", MUST, .check = check_pkce_support,
     MCP_SECURITY("Authorization Code Protection", "authorization-code-protection"),
     "Refuse to go on unless code_challenge_methods_supported is present and lists S256.",
     .applies_to = MCP_CLIENTS},
    {"iss-required", MUST, .check = check_iss_required, VALIDATION,
     "Reject a response without iss if the metadata says that the server sends it.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("9207", "2.4")}},
    {"iss-compared", MUST, .check = check_iss_compared, VALIDATION,
     "Record the issuer before you redirect, and reject a response whose iss differs.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("9207", "2.4")}},
    {"iss-compared-unadvertised", MUST, .check = check_iss_compared, VALIDATION,
     "Compare iss whenever it is present, whatever the metadata says.", .applies_to = ALL_CLIENTS,
     .oauth_source = {RFC("9207", "2.4")}},
    {"iss-optional", MUST, .check = check_iss_optional, VALIDATION,
     "Accept a response without iss if the metadata does not say that the server sends it.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("9207", "2.4")}},
    {"iss-exact", MUST, .check = check_iss_exact, VALIDATION,
     "Compare iss with the issuer as plain strings. Parsing either as a URL normalizes it.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("9207", "2.4")}},
    {"foreign-error-hidden", MUST, .check = check_foreign_error, VALIDATION,
     "Check iss before you look at error. On a mismatch, show nothing that the response says.",
     .applies_to = MCP_CLIENTS},
    {"state-verified", SHOULD, .check = check_state,
     MCP_SECURITY("Open Redirection", "open-redirection"),
     "Send a random state, and discard a response that lacks it or has another.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("6749", "10.12")}},
    {"authorization-error-reported", SHOULD, .check = check_error_reported, RFC("6749", "4.1.2.1"),
     "When the response has error, make no token request, and show that error.",
     .applies_to = ALL_CLIENTS},
    {0},
};
