#include "app/lab/rules/rule.h"

#include <string.h>

#define NOT_REACHED "the client did not come to the point that this rule is about"

const struct rule *rule_named(const char *name)
{
    static const struct rule *const tables[] = {
        rules_common, rules_discovery, rules_registration, rules_authorization,
        rules_scope,  rules_tokens,    rules_issuers,
    };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct rule *rule = tables[i]; rule->name; rule++)
            if (text_equal(rule->name, name))
                return rule;
    return NULL;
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
    return (struct rule_outcome){RESULT_PASS, detail, {cause, effect}};
}

struct rule_outcome failed(const char *detail, const struct entry *cause,
                           const struct entry *effect)
{
    return (struct rule_outcome){RESULT_FAIL, detail, {cause, effect}};
}

struct rule_outcome not_exercised(const char *detail)
{
    return (struct rule_outcome){.result = RESULT_NOT_EXERCISED, .detail = detail};
}

struct rule_outcome must_continue(const struct transcript *transcript, const struct entry *cause,
                                  const struct entry *effect, const char *otherwise)
{
    if (!cause)
        return not_exercised(NOT_REACHED);
    if (effect)
        return passed("it went on as it should", cause, effect);
    if (!transcript->ending.known || transcript->omitted)
        return not_exercised("the client has not been seen to go on yet");
    return failed(otherwise, cause, transcript->last);
}

struct rule_outcome must_stop(const struct transcript *transcript, const struct entry *cause,
                              const struct entry *violation, const char *what_it_did)
{
    if (!cause)
        return not_exercised(NOT_REACHED);
    if (violation)
        return failed(what_it_did, cause, violation);
    if (transcript->ending.crashed)
        return not_exercised("the client did not go on, but that is because it crashed");
    if (!transcript->client_can_log_in)
        return not_exercised("the client stopped, but may have had another reason: it has not "
                             "been seen to log in, as in the scenario \"correct\"");
    return passed("it stopped there", cause, NULL);
}

bool output_shows_error(const struct transcript *transcript, const struct entry *entry)
{
    const char *output = transcript->ending.output;
    const char *code = entry_got(entry, "error");
    return strstr(output, FAULT_ERROR_TEXT) || (code && strstr(output, code));
}

struct rule_outcome must_report(const struct transcript *transcript, const struct entry *cause,
                                const struct entry *violation, const char *what_it_did)
{
    struct rule_outcome outcome = must_stop(transcript, cause, violation, what_it_did);
    if (outcome.result != RESULT_PASS)
        return outcome;
    if (!transcript->ending.output)
        return not_exercised(OUTPUT_UNKNOWN);
    if (!output_shows_error(transcript, cause))
        return failed("its output has neither the error's code nor its description", cause, NULL);
    return passed("it stopped, and reported the error", cause, NULL);
}

struct rule_outcome must_fail(const struct transcript *transcript, const struct entry *cause,
                              const struct entry *violation, const char *what_it_did)
{
    const struct client_ending *ending = &transcript->ending;
    struct rule_outcome outcome = must_stop(transcript, cause, violation, what_it_did);
    if (outcome.result != RESULT_PASS)
        return outcome;
    if (!ending->output)
        return not_exercised(OUTPUT_UNKNOWN);
    if (ending->timed_out)
        return failed("it hung until its time was up", cause, NULL);
    if (!ending->status || !slice_trim(slice_of(ending->output)).length)
        return failed("it ended with status 0, or with no word of an error", cause, NULL);
    return passed("it stopped with an error", cause, NULL);
}

const struct entry *served_after(const struct entry *entry)
{
    return FIND_AFTER(entry, .has_bearer = true, .succeeded = true);
}
