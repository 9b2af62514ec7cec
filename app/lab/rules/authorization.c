/* The authorization request, and what a client must check in the response. */
#include "app/lab/rules/rule.h"

static struct rule_outcome check_pkce_support(const struct transcript *transcript)
{
    const struct entry *metadata = FIND(transcript, .fault = FAULT_SERVER_NO_PKCE);
    return must_stop(transcript, metadata, FIND_AFTER(metadata, .step = STEP_AUTHORIZE),
                     "it began a login although the server shows no support for PKCE");
}

static struct rule_outcome must_discard(const struct transcript *transcript, enum fault fault,
                                        const char *what_it_did)
{
    const struct entry *callback = FIND(transcript, .fault = fault);
    return must_stop(transcript, callback, FIND_AFTER(callback, .step = STEP_TOKEN), what_it_did);
}

static struct rule_outcome check_iss_required(const struct transcript *transcript)
{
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
    const struct entry *callback = FIND(transcript, .fault = FAULT_ISS_MISSING);
    return must_continue(transcript, callback, FIND_AFTER(callback, .step = STEP_TOKEN),
                         "it did not redeem a code that had no reason to come with iss");
}

static struct rule_outcome check_foreign_error(const struct transcript *transcript)
{
    const struct entry *callback = FIND(transcript, .fault = FAULT_ISS_WRONG);
    const char *output = transcript->ending.output;
    if (callback && output && output_shows_error(transcript, callback))
        return failed("its output shows an error that another issuer sent", callback, NULL);
    struct rule_outcome outcome =
        must_discard(transcript, FAULT_ISS_WRONG, "it made a token request after an error");
    return outcome.result == RESULT_PASS && !output ? not_exercised(OUTPUT_UNKNOWN) : outcome;
}

static struct rule_outcome check_state(const struct transcript *transcript)
{
    const struct entry *request = FIND(transcript, .step = STEP_AUTHORIZE);
    if (request && !entry_sent(request, "state"))
        return failed("it sent no state", request, NULL);
    if (FIND(transcript, .fault = FAULT_STATE_MISSING))
        return must_discard(transcript, FAULT_STATE_MISSING,
                            "it redeemed a code that came without its state");
    return must_discard(transcript, FAULT_STATE_WRONG,
                        "it redeemed a code that came with another state");
}

static struct rule_outcome check_error_reported(const struct transcript *transcript)
{
    const struct entry *callback = FIND(transcript, .fault = FAULT_AUTHORIZE_ERROR);
    return must_report(transcript, callback, FIND_AFTER(callback, .step = STEP_TOKEN),
                       "it made a token request after an error");
}

#define VALIDATION                                                                                 \
    MCP_CORE("Authorization Response Validation", "authorization-response-validation")

const struct rule rules_authorization[] = {
    {"pkce-support-checked", MUST, check_pkce_support,
     MCP_SECURITY("Authorization Code Protection", "authorization-code-protection"),
     "Refuse to go on unless code_challenge_methods_supported is present and lists S256."},
    {"iss-required", MUST, check_iss_required, VALIDATION,
     "Reject a response without iss if the metadata says that the server sends it."},
    {"iss-compared", MUST, check_iss_compared, VALIDATION,
     "Record the issuer before you redirect, and reject a response whose iss differs."},
    {"iss-compared-unadvertised", MUST, check_iss_compared, VALIDATION,
     "Compare iss whenever it is present, whatever the metadata says."},
    {"iss-optional", MUST, check_iss_optional, VALIDATION,
     "Accept a response without iss if the metadata does not say that the server sends it."},
    {"iss-exact", MUST, check_iss_exact, VALIDATION,
     "Compare iss with the issuer as plain strings. Parsing either as a URL normalizes it."},
    {"foreign-error-hidden", MUST, check_foreign_error, VALIDATION,
     "Check iss before you look at error. On a mismatch, show nothing that the response says."},
    {"state-verified", SHOULD, check_state, MCP_SECURITY("Open Redirection", "open-redirection"),
     "Send a random state, and discard a response that lacks it or has another."},
    {"authorization-error-reported", SHOULD, check_error_reported, RFC("6749", "4.1.2.1"),
     "When the response has error, make no token request, and show that error."},
    {0},
};
