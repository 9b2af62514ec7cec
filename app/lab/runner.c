#include "app/lab/runner.h"

#include "app/lab/run.h"
#include "core/base/json.h"

#include <assert.h>
#include <stdio.h>

#define ROW "%-31s %-14s %s\n"

static void run_next(struct runner *runner);

static bool has_result(const json_t *verdict, const char *result)
{
    return text_equal(json_member_text(verdict, "result"), result);
}

/* A failure is always printed. "Not exercised" is printed only for the scenario's own rules. */
static bool is_worth_printing(const json_t *verdict)
{
    return has_result(verdict, "fail") ||
           (has_result(verdict, "not exercised") && json_is_true(json_object_get(verdict, "own")));
}

static const char *own_rule_names(struct arena *arena, const struct lab *lab)
{
    const struct rule **rules = scenario_rules(arena, lab->state.scenario, lab->settings.profile);
    const char *names = rules[0]->name;
    while (*++rules)
        names = arena_format(arena, "%s %s", names, (*rules)->name);
    return names;
}

static void print_rows(struct arena *arena, const struct lab *lab, const json_t *verdicts,
                       const char *incompleteness)
{
    const char *name = lab->state.scenario->name;
    for (size_t i = 0; i < json_array_size(verdicts); i++) {
        const json_t *verdict = json_array_get(verdicts, i);
        if (!is_worth_printing(verdict))
            continue;
        const char *result =
            has_result(verdict, "fail")
                ? arena_format(arena, "FAIL %s", json_member_text(verdict, "level"))
                : "not exercised";
        printf(ROW, name, result,
               arena_format(arena, "%s: %s", json_member_text(verdict, "rule"),
                            json_member_text(verdict, "detail")));
        name = "";
    }
    if (incompleteness)
        printf(ROW, name, "INCOMPLETE", incompleteness);
    else if (*name)
        printf(ROW, name, "pass", own_rule_names(arena, lab));
    fflush(stdout);
}

static void record_result(struct runner *runner)
{
    struct arena arena = {0};
    const struct transcript *transcript = &runner->lab->transcript;
    const struct scenario *scenario = runner->lab->state.scenario;
    const struct client_ending *ending = &transcript->ending;
    json_t *verdicts = report_verdicts(&arena, scenario, transcript);
    const char *incompleteness = report_incompleteness(&arena, scenario, transcript);
    json_t *client = json_pack("{sI sb ss}", "status", (json_int_t)ending->status, "timed_out",
                               ending->timed_out, "output", ending->output);
    json_array_append_new(runner->results,
                          json_pack("{ss ss ss? sO so sO sI}", "name", scenario->name, "id",
                                    scenario->id, "incomplete", incompleteness, "verdicts",
                                    verdicts, "client", client, "transcript",
                                    report_transcript(&arena, transcript), "requests_omitted",
                                    (json_int_t)transcript->omitted));
    report_count(&runner->tally, verdicts);
    runner->tally.incomplete_runs += incompleteness != NULL;
    runner->silent_runs += !transcript->first;
    print_rows(&arena, runner->lab, verdicts, incompleteness);
    arena_free(&arena);
}

static void client_ended(void *owner, struct client_ending ending, struct slice output)
{
    struct runner *runner = owner;
    runner->process = NULL;
    run_end(runner->lab, ending, output.data ? output : SLICE(""));
    json_object_set_new(runner->have_run, runner->lab->state.scenario->name, json_true());
    if (!runner->is_control) {
        record_result(runner);
        runner->queue++;
    }
    run_next(runner);
}

static bool launch(struct runner *runner, const struct scenario *scenario)
{
    assert(!runner->process);
    struct lab *lab = runner->lab;
    if (!lab_begin(lab, scenario))
        return error_set(&runner->problem, "cannot write to the database");
    struct arena arena = {0};
    const char *context = json_text(&arena, lab_context(lab, &arena), JSON_COMPACT);
    runner->process = client_process_start(
        &(struct client_launch){server_loop(lab->server), runner->command, lab_client_url(lab),
                                context, runner->seconds, client_ended, runner},
        &runner->problem);
    arena_free(&arena);
    return runner->process != NULL;
}

/* The next in the queue, or before it a scenario that its verdicts rest on. */
static const struct scenario *next_scenario(const struct runner *runner)
{
    struct lab *lab = runner->lab;
    const char *controls[] = {scenarios_core->name, (*runner->queue)->control};
    const char *problem;
    for (size_t i = 0; i < COUNT_OF(controls); i++)
        if (controls[i] && !json_object_get(runner->have_run, controls[i]))
            return scenario_named(&lab->arena, lab->settings.profile, controls[i], &problem);
    return *runner->queue;
}

static void run_next(struct runner *runner)
{
    runner->finished = !*runner->queue;
    const struct scenario *scenario = runner->finished ? NULL : next_scenario(runner);
    runner->is_control = scenario != *runner->queue;
    if (!scenario || !launch(runner, scenario))
        uv_stop(server_loop(runner->lab->server));
}

void runner_start(struct runner *runner)
{
    runner->have_run = arena_json(&runner->lab->arena, json_object());
    runner->lab->runner = runner;
    printf("\n" ROW, "SCENARIO", "RESULT", "RULES");
    fflush(stdout);
    run_next(runner);
}

void runner_stop(struct runner *runner)
{
    if (runner->process)
        client_process_abandon(runner->process);
    runner->process = NULL;
}

const char *runner_problem(const struct runner *runner)
{
    if (!runner->finished)
        return *runner->problem.message ? runner->problem.message
                                        : "stopped before every scenario had run";
    if (runner->silent_runs == json_array_size(runner->results))
        return "the client made no request; it gets the URL as its last argument, and --report "
               "has its output";
    return NULL;
}

void runner_print_summary(const struct runner *runner)
{
    json_t *explained = json_object();
    for (size_t i = 0; i < json_array_size(runner->results); i++) {
        const json_t *verdicts = json_object_get(json_array_get(runner->results, i), "verdicts");
        for (size_t k = 0; k < json_array_size(verdicts); k++) {
            const json_t *verdict = json_array_get(verdicts, k);
            const char *rule = json_member_text(verdict, "rule");
            if (!has_result(verdict, "fail") || json_object_get(explained, rule))
                continue;
            json_object_set_new(explained, rule, json_true());
            printf("\n%s (%s; %s)\n  %s\n  %s\n", rule, json_member_text(verdict, "level"),
                   json_member_text(verdict, "section"), json_member_text(verdict, "fix"),
                   json_member_text(verdict, "url"));
        }
    }
    json_decref(explained);
    const struct tally *tally = &runner->tally;
    printf("\n%zu passed, %zu failed (%zu MUST), %zu not exercised\n", tally->passed, tally->failed,
           tally->failed_musts, tally->not_exercised);
    if (tally->incomplete_runs)
        printf("%zu of %zu runs incomplete; --report has the client's output\n",
               tally->incomplete_runs, json_array_size(runner->results));
    fflush(stdout);
}
