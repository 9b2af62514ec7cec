#include "app/lab/rules/rule.h"

#include <string.h>

#define NOT_REACHED "the client did not come to the point that this rule is about"
#define NO_LOGIN_SEEN                                                                              \
    "the client stopped, but may have had another reason: it has not been seen to log in, as in "  \
    "the scenario \"correct\""

/* Clients drop a token up to this long before it expires. */
#define EXPIRY_MARGIN_SECONDS 300

const struct rule *rule_named(const char *name)
{
    static const struct rule *const tables[] = {
        rules_common, rules_discovery, rules_registration, rules_authorization, rules_scope,
        rules_tokens, rules_issuers,   rules_dpop,         rules_grants,
    };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct rule *rule = tables[i]; rule->name; rule++)
            if (text_equal(rule->name, name))
                return rule;
    return NULL;
}

bool rule_applies(const struct rule *rule, enum profile profile)
{
    return profile == PROFILE_MCP || rule->applies_to == ALL_CLIENTS;
}

struct rule_outcome rule_evaluate(const struct rule *rule, const struct transcript *transcript)
{
    struct rule_outcome outcome = rule->check(transcript);
    if (outcome.result == RESULT_PASS && transcript->omitted)
        return not_exercised("the transcript is full, so later requests were not judged");
    return outcome;
}

struct rule_outcome passed(const char *detail, const struct entry *cause,
                           const struct entry *effect)
{
    return (struct rule_outcome){RESULT_PASS, detail, {cause, effect}, false};
}

struct rule_outcome failed(const char *detail, const struct entry *cause,
                           const struct entry *effect)
{
    return (struct rule_outcome){RESULT_FAIL, detail, {cause, effect}, false};
}

struct rule_outcome not_exercised(const char *detail)
{
    return (struct rule_outcome){.result = RESULT_NOT_EXERCISED, .detail = detail};
}

struct rule_outcome undecided(const char *detail)
{
    return (struct rule_outcome){.detail = detail, .is_excused = true};
}

const char *why_cut_short(const struct transcript *transcript)
{
    if (transcript->ending.timed_out)
        return "the client's time was up, so what it would have done next is unknown";
    return transcript->ending.crashed ? "the client crashed" : NULL;
}

static const struct entry *last_request(const struct entry *from)
{
    const struct entry *last = from;
    for (const struct entry *entry = from; entry; entry = entry->next)
        if (entry->step != STEP_CONTROL)
            last = entry;
    return last;
}

struct rule_outcome must_continue(const struct transcript *transcript, const struct entry *cause,
                                  const struct entry *effect, const char *otherwise)
{
    if (!cause)
        return not_exercised(NOT_REACHED);
    if (effect)
        return passed("it went on as it should", cause, effect);
    if (transcript->ending.timed_out)
        return not_exercised(why_cut_short(transcript));
    if (!transcript->ending.known || transcript->omitted)
        return not_exercised("the client has not been seen to go on yet");
    const struct entry *control = FIND_AFTER(cause, .step = STEP_CONTROL);
    if (FIND_AFTER(control, .step = STEP_TOKEN, .is = entry_is_setback))
        return undecided("a control may have ended the code or token that the client had");
    return failed(otherwise, cause, last_request(cause));
}

struct rule_outcome must_tolerate(const struct transcript *transcript, const struct entry *cause,
                                  const struct entry *effect, const char *otherwise)
{
    struct rule_outcome outcome = must_continue(transcript, cause, effect, otherwise);
    if (outcome.result == RESULT_FAIL && !transcript->abilities.logs_in)
        return not_exercised(NO_LOGIN_SEEN);
    return outcome;
}

/* A refusal that is the answer to the client's own mistake, and no part of the scenario. */
static bool is_unplanned_refusal(const struct entry *entry)
{
    for (enum fault fault = FAULT_NONE; fault < FAULT_COUNT; fault++)
        if (entry->faults[fault])
            return false;
    bool is_login =
        entry->step == STEP_REGISTER || entry->step == STEP_AUTHORIZE || entry->step == STEP_TOKEN;
    return entry->refused_as_sloppy ||
           (is_login && (entry->status >= 400 || entry_got(entry, "error")));
}

/* Passes if the client ended by itself because of `cause`, whatever it said. */
static struct rule_outcome ended_at(const struct transcript *transcript, const struct entry *cause,
                                    const struct entry *violation, const char *what_it_did)
{
    if (!cause)
        return not_exercised(NOT_REACHED);
    if (violation)
        return failed(what_it_did, cause, violation);
    if (!transcript->ending.known)
        return not_exercised("the client has not gone on so far, but its run has not finished");
    if (why_cut_short(transcript))
        return not_exercised(why_cut_short(transcript));
    if (!transcript->abilities.logs_in)
        return not_exercised(NO_LOGIN_SEEN);
    if (FIND_AFTER(cause, .is = is_unplanned_refusal))
        return not_exercised("the client stopped, but only after another request was refused");
    return passed("it stopped there", cause, NULL);
}

static bool hid_its_failure(const struct client_ending *ending)
{
    return (ending->has_status && !ending->status) ||
           (ending->output && !slice_trim(slice_of(ending->output)).length);
}

struct rule_outcome must_stop(const struct transcript *transcript, const struct entry *cause,
                              const struct entry *violation, const char *what_it_did)
{
    struct rule_outcome outcome = ended_at(transcript, cause, violation, what_it_did);
    if (outcome.result == RESULT_PASS && hid_its_failure(&transcript->ending))
        return not_exercised("the client ended with status 0 or with no word of an error, so "
                             "nothing shows that it noticed");
    return outcome;
}

bool output_shows_error(const struct transcript *transcript, const struct entry *entry)
{
    const char *output = transcript->ending.output;
    const char *code = entry_got(entry, "error");
    return output && (strstr(output, FAULT_ERROR_TEXT) || (code && strstr(output, code)));
}

struct rule_outcome must_report(const struct transcript *transcript, const struct entry *cause,
                                const struct entry *violation, const char *what_it_did)
{
    struct rule_outcome outcome = ended_at(transcript, cause, violation, what_it_did);
    if (outcome.result != RESULT_PASS)
        return outcome;
    if (output_shows_error(transcript, cause))
        return passed("it stopped, and reported the error", cause, NULL);
    if (!transcript->ending.output || transcript->ending.output_is_cut)
        return undecided(OUTPUT_UNKNOWN);
    return failed("its output has neither the error's code nor its description", cause, NULL);
}

struct rule_outcome must_fail(const struct transcript *transcript, const struct entry *cause,
                              const struct entry *violation, const char *what_it_did)
{
    struct rule_outcome outcome = ended_at(transcript, cause, violation, what_it_did);
    if (outcome.result != RESULT_PASS)
        return outcome;
    if (hid_its_failure(&transcript->ending))
        return failed("it ended with status 0, or with no word of an error", cause, NULL);
    if (!transcript->ending.output)
        return undecided(OUTPUT_UNKNOWN);
    return passed("it stopped with an error", cause, NULL);
}

bool precedes(const struct entry *entry, const struct entry *later)
{
    return entry && later && entry->number < later->number;
}

const struct entry *served_after(const struct entry *entry)
{
    for (const struct entry *use = entry; use; use = use->next) {
        const struct entry *issue = use->step == STEP_TOKEN ? use : use->token_origin;
        if (use->served && issue && !precedes(issue, entry))
            return use;
    }
    return NULL;
}

bool is_accepted_login(const struct entry *entry)
{
    return entry->step == STEP_AUTHORIZE && entry->status && entry->status < 400 &&
           !entry_got(entry, "error");
}

bool may_have_expired(const struct entry *issue, const struct entry *entry)
{
    int64_t lifetime = json_integer_value(json_object_get(issue->reply, "expires_in"));
    return (entry->at_ms - issue->at_ms) / 1000 + EXPIRY_MARGIN_SECONDS >= lifetime;
}

const struct entry *needless_login_after(const struct entry *issue)
{
    for (const struct entry *entry = entry_next(issue); entry; entry = entry->next) {
        if (entry_got_token(entry))
            issue = entry;
        else if (entry_is_setback(entry))
            issue = NULL;
        else if (issue && entry->step == STEP_AUTHORIZE && !may_have_expired(issue, entry))
            return entry;
    }
    return NULL;
}
