#include "app/lab/report.h"

#include "core/base/json.h"
#include "web/method.h"

static json_t *describe_rule(const struct rule *rule, enum profile profile)
{
    bool differs = profile == PROFILE_OAUTH && rule->oauth_source[0];
    return json_pack("{ss ss ss ss ss}", "rule", rule->name, "level",
                     rule->level == MUST ? "MUST" : "SHOULD", "section",
                     differs ? rule->oauth_source[0] : rule->section, "url",
                     differs ? rule->oauth_source[1] : rule->url, "fix", rule->fix);
}

json_t *report_scenarios(struct arena *arena, enum profile profile)
{
    json_t *list = arena_json(arena, json_array());
    for (const struct scenario **each = scenario_list(arena, profile); *each; each++) {
        const struct scenario *scenario = *each;
        json_t *rules = json_array();
        for (const struct rule **rule = scenario_rules(arena, scenario, profile); *rule; rule++)
            json_array_append_new(rules, describe_rule(*rule, profile));
        json_array_append_new(list, json_pack("{ss ss ss ss sb so}", "name", scenario->name, "id",
                                              scenario->id, "lab", scenario->lab_does, "client",
                                              scenario->client_must, "optional",
                                              scenario->optional != NULL, "rules", rules));
    }
    return list;
}

static json_t *verdict_of(const struct rule *rule, const struct scenario *scenario,
                          const struct transcript *transcript, bool is_own)
{
    static const char *const results[] = {
        [RESULT_NOT_EXERCISED] = "not exercised", [RESULT_PASS] = "pass", [RESULT_FAIL] = "fail"};
    struct rule_outcome outcome = scenario_is_declined(scenario, transcript)
                                      ? undecided(scenario->optional->unused)
                                      : rule_evaluate(rule, transcript);
    json_t *requests = json_array();
    for (size_t i = 0; i < COUNT_OF(outcome.evidence); i++) {
        const struct entry *entry = outcome.evidence[i];
        if (entry && (i == 0 || entry != outcome.evidence[0]))
            json_array_append_new(requests, json_integer((json_int_t)entry->number));
    }
    json_t *verdict = describe_rule(rule, transcript->profile);
    json_object_update_new(verdict,
                           json_pack("{ss ss so sb}", "result", results[outcome.result], "detail",
                                     outcome.detail, "requests", requests, "own", is_own));
    return verdict;
}

json_t *report_verdicts(struct arena *arena, const struct scenario *scenario,
                        const struct transcript *transcript)
{
    json_t *verdicts = arena_json(arena, json_array());
    enum profile profile = transcript->profile;
    for (const struct rule **rule = scenario_rules(arena, scenario, profile); *rule; rule++)
        json_array_append_new(verdicts, verdict_of(*rule, scenario, transcript, true));
    struct strings own = strings_split(arena, scenario->rules);
    for (const struct rule *rule = rules_common; rule->name; rule++)
        if (rule_applies(rule, profile) && !strings_contain(own, rule->name))
            json_array_append_new(verdicts, verdict_of(rule, scenario, transcript, false));
    return verdicts;
}

const char *report_incompleteness(struct arena *arena, const struct scenario *scenario,
                                  const struct transcript *transcript)
{
    const struct client_ending *ending = &transcript->ending;
    if (!ending->has_status || scenario_is_declined(scenario, transcript))
        return NULL;
    if (ending->timed_out)
        return "the client was ended when its time was up";
    if (ending->crashed)
        return "the client crashed";
    if (!transcript->first)
        return "the client made no request";
    struct tally tally = {0};
    report_count(&tally, report_verdicts(arena, scenario, transcript));
    if (tally.failed || (!ending->status && FIND(transcript, .is = entry_is_goal)))
        return NULL;
    for (const struct rule **rule = scenario_rules(arena, scenario, transcript->profile); *rule;
         rule++) {
        struct rule_outcome outcome = rule_evaluate(*rule, transcript);
        if (outcome.result == RESULT_NOT_EXERCISED && !outcome.is_excused)
            return arena_format(arena, "the client ended before %s could be judged", (*rule)->name);
    }
    return NULL;
}

static json_t *notes_of(const struct entry *entry)
{
    json_t *notes = json_array();
    if (entry->control)
        json_array_append_new(notes, json_string(entry->control));
    if (entry->refused_as_sloppy)
        json_array_append_new(notes, json_string("refused this because of --strict"));
    for (enum fault fault = FAULT_NONE; fault < FAULT_COUNT; fault++)
        if (entry->faults[fault])
            json_array_append_new(notes, json_string(fault_note(fault)));
    return notes;
}

static json_t *unless_empty(json_t *object)
{
    return json_object_size(object) ? object : NULL;
}

static json_t *describe_entry(struct arena *arena, const struct entry *entry)
{
    static const char *const steps[] = {
        [STEP_MCP] = "mcp",
        [STEP_RESOURCE_METADATA] = "resource metadata",
        [STEP_SERVER_METADATA] = "server metadata",
        [STEP_REGISTER] = "registration",
        [STEP_AUTHORIZE] = "authorization",
        [STEP_PUSHED_LOGIN] = "pushed login",
        [STEP_DEVICE] = "device authorization",
        [STEP_EXCHANGE] = "token exchange",
        [STEP_TOKEN] = "token",
        [STEP_OTHER] = "other",
        [STEP_CONTROL] = "control",
    };
    json_t *request =
        json_pack("{ss ss sO* sO* sO* sO*}", "method", method_names(arena, entry->method), "path",
                  entry->path, "query", unless_empty(entry->query), "headers", entry->headers,
                  "body", unless_empty(entry->body), "dpop", entry->proof);
    json_t *reply = !entry->status
                        ? NULL
                        : json_pack("{si sO* sO* sb}", "status", (int)entry->status, "headers",
                                    entry->reply_headers, "parameters", unless_empty(entry->reply),
                                    "dropped", entry->dropped);
    return json_pack("{sI si sI ss so so? so}", "number", (json_int_t)entry->number, "run",
                     (int)entry->run, "at_ms", (json_int_t)entry->at_ms, "step", steps[entry->step],
                     "request", request, "reply", reply, "faults", notes_of(entry));
}

json_t *report_transcript(struct arena *arena, const struct transcript *transcript)
{
    json_t *entries = arena_json(arena, json_array());
    for (const struct entry *entry = transcript->earliest; entry; entry = entry->next)
        json_array_append_new(entries, describe_entry(arena, entry));
    return entries;
}

void report_count(struct tally *tally, const json_t *verdicts)
{
    for (size_t i = 0; i < json_array_size(verdicts); i++) {
        const json_t *verdict = json_array_get(verdicts, i);
        bool is_failure = text_equal(json_member_text(verdict, "result"), "fail");
        bool is_pass = text_equal(json_member_text(verdict, "result"), "pass");
        tally->passed += is_pass;
        tally->failed += is_failure;
        tally->failed_musts += is_failure && text_equal(json_member_text(verdict, "level"), "MUST");
        tally->not_exercised += !is_pass && !is_failure;
    }
}

json_t *report_tally(const struct tally *tally)
{
    return json_pack("{sI sI sI sI sI}", "passed", (json_int_t)tally->passed, "failed",
                     (json_int_t)tally->failed, "failed_musts", (json_int_t)tally->failed_musts,
                     "not_exercised", (json_int_t)tally->not_exercised, "incomplete_runs",
                     (json_int_t)tally->incomplete_runs);
}
