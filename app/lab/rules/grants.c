/* The rules of the device grant and of the JWT bearer grant. */
#include "app/lab/rules/rule.h"

/* An entry is dated when the lab gets to it, so a wait may look a little shorter than it was. */
#define LEEWAY_MS 500

#define SLOW_DOWN_MS 5000

static const struct entry *next_poll(const struct entry *poll)
{
    return FIND_AFTER(poll, .step = STEP_TOKEN,
                      .sent = {"device_code", entry_sent(poll, "device_code")});
}

static const struct entry *first_answered(const struct transcript *transcript, const char *error)
{
    return FIND(transcript, .step = STEP_TOKEN, .got = {"error", error});
}

static struct rule_outcome check_polls(const struct transcript *transcript)
{
    const struct entry *pending = first_answered(transcript, "authorization_pending");
    return must_continue(transcript, pending, served_after(next_poll(pending)),
                         "it did not poll until it had a token, and then use that");
}

/* After the reply `error`, every poll must wait for the interval and `added_ms`. */
static struct rule_outcome check_waits(const struct transcript *transcript, const char *error,
                                       int64_t added_ms, const char *otherwise)
{
    const struct entry *cause = first_answered(transcript, error);
    const struct entry *codes = FIND(transcript, .step = STEP_DEVICE,
                                     .got = {"device_code", entry_sent(cause, "device_code")});
    if (!codes)
        return not_exercised("the client was not told to wait");
    int64_t wait_ms = json_integer_value(json_object_get(codes->reply, "interval")) * 1000;
    for (const struct entry *poll = cause, *next; (next = next_poll(poll)); poll = next) {
        /* A request for a nonce is no answer to the poll, which is then sent again. */
        if (next->at_ms - poll->at_ms < wait_ms + added_ms - LEEWAY_MS &&
            !text_equal(entry_got(poll, "error"), "use_dpop_nonce"))
            return failed(otherwise, poll, next);
    }
    return next_poll(cause) ? passed("it waited long enough", cause, next_poll(cause))
                            : not_exercised("the client did not poll again");
}

static struct rule_outcome check_interval(const struct transcript *transcript)
{
    return check_waits(transcript, "authorization_pending", 0,
                       "it polled again before the interval had passed");
}

static struct rule_outcome check_slow_down(const struct transcript *transcript)
{
    const struct entry *cause = first_answered(transcript, "slow_down");
    if (!next_poll(cause))
        return must_continue(transcript, cause, NULL, "it gave up at slow_down");
    return check_waits(transcript, "slow_down", SLOW_DOWN_MS,
                       "it did not add five seconds to the interval");
}

/* A client of these grants may have no other login, so its report of the error is evidence too. */
static struct rule_outcome must_give_up(const struct transcript *transcript,
                                        const struct entry *cause, const struct entry *violation,
                                        const char *what_it_did)
{
    const struct client_ending *ending = &transcript->ending;
    if (cause && !violation && ending->known && !why_cut_short(transcript) &&
        output_shows_error(transcript, cause))
        return passed("it stopped, and reported the error", cause, NULL);
    return must_stop(transcript, cause, violation, what_it_did);
}

static bool ends_device_code(const struct entry *entry)
{
    return entry->faults[FAULT_DEVICE_DENIED] || entry->faults[FAULT_DEVICE_EXPIRED];
}

static struct rule_outcome check_device_stops(const struct transcript *transcript)
{
    const struct entry *cause = FIND(transcript, .is = ends_device_code);
    return must_give_up(transcript, cause, next_poll(cause), "it went on polling with that code");
}

static struct rule_outcome check_workload(const struct transcript *transcript)
{
    const struct entry *request = FIND(transcript, .is = entry_has_assertion);
    return must_continue(transcript, request, served_after(request),
                         "it did not get and use a token for its assertion");
}

static struct rule_outcome check_not_repeated(const struct transcript *transcript)
{
    const struct entry *cause = FIND(transcript, .fault = FAULT_ASSERTION_REFUSED);
    const struct entry *login = FIND_AFTER(cause, .step = STEP_AUTHORIZE);
    if (login)
        return failed("it began a user's login, and a workload has no user", cause, login);
    return must_give_up(transcript, cause,
                        FIND_AFTER(cause, .sent = {"assertion", entry_sent(cause, "assertion")}),
                        "it presented the refused token again");
}

static struct rule_outcome check_exchange(const struct transcript *transcript)
{
    const struct entry *refused = FIND(transcript, .step = STEP_EXCHANGE, .status = 400);
    const struct entry *exchange = FIND(transcript, .step = STEP_EXCHANGE, .succeeded = true);
    if (refused)
        return failed(entry_got(refused, "error_description"), refused, NULL);
    return exchange ? passed("the provider accepted the exchange", exchange, NULL)
                    : not_exercised("the client did not ask the provider for an ID-JAG");
}

static struct rule_outcome check_id_jag(const struct transcript *transcript)
{
    EACH (request, transcript, .is = entry_has_assertion) {
        if (!FIND_IN_ANY_RUN(transcript, .step = STEP_EXCHANGE,
                             .got = {"access_token", entry_sent(request, "assertion")}))
            return failed("its assertion is no ID-JAG from the provider", request, NULL);
    }
    const struct entry *exchange = FIND(transcript, .step = STEP_EXCHANGE, .succeeded = true);
    return must_continue(transcript, exchange,
                         served_after(FIND_AFTER(exchange, .is = entry_has_assertion)),
                         "it did not get and use a token for the ID-JAG");
}

#define ENTERPRISE(title)                                                                          \
    "MCP Enterprise-Managed Authorization, " title,                                                \
        "https://github.com/modelcontextprotocol/ext-auth"

const struct rule rules_grants[] = {
    {"device-polls", MUST, .check = check_polls, RFC("8628", "3.5"),
     "On authorization_pending, go on polling with the same device code.",
     .applies_to = ALL_CLIENTS},
    {"device-interval", MUST, .check = check_interval, RFC("8628", "3.5"),
     "Wait for the seconds in interval before each new poll.", .applies_to = ALL_CLIENTS},
    {"device-slows-down", MUST, .check = check_slow_down, RFC("8628", "3.5"),
     "On slow_down, add five seconds to the interval, and go on polling.",
     .applies_to = ALL_CLIENTS},
    {"device-stops", MUST, .check = check_device_stops, RFC("8628", "3.5"),
     "On any error but authorization_pending and slow_down, stop polling and show it.",
     .applies_to = ALL_CLIENTS},
    {"workload-token-presented", MUST, .check = check_workload, RFC("7523", "2.1"),
     "Send the platform's token, unchanged, as the assertion of the jwt-bearer grant.",
     .applies_to = ALL_CLIENTS},
    {"assertion-not-repeated", SHOULD, .check = check_not_repeated, RFC("7523", "3.1"),
     "Report invalid_grant. Do not send that assertion again, and do not open a browser.",
     .applies_to = ALL_CLIENTS},
    {"id-jag-requested", MUST, .check = check_exchange, ENTERPRISE("Token Exchange"),
     "Ask the provider for an ID-JAG, with the issuer as audience. Any resource is the MCP server.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("8693", "2.1")}},
    {"id-jag-presented", MUST, .check = check_id_jag, ENTERPRISE("Access Token Request"),
     "Authenticate, and send the ID-JAG as the assertion. Never send the ID token.",
     .applies_to = ALL_CLIENTS, .oauth_source = {RFC("7523", "2.1")}},
    {0},
};
