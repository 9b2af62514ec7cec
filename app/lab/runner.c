#include "app/lab/runner.h"

#include "core/base/json.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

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

static void print_rows(struct arena *arena, const struct lab *lab, const json_t *verdicts)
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
    if (*name)
        printf(ROW, name, "pass", lab->state.scenario->rules);
    if (lab->transcript.ending.timed_out)
        printf(ROW, "", "", "(the client was ended when its time was up)");
    if (!lab->transcript.first)
        printf(ROW, "", "", "(the client made no request)");
    fflush(stdout);
}

static void record_result(struct runner *runner)
{
    struct arena arena = {0};
    const struct transcript *transcript = &runner->lab->transcript;
    const struct scenario *scenario = runner->lab->state.scenario;
    const struct client_ending *ending = &transcript->ending;
    json_t *verdicts = report_verdicts(&arena, scenario, transcript);
    json_array_append_new(runner->results,
                          json_pack("{ss ss sO s{sI sb ss} sO sI}", "name", scenario->name, "id",
                                    scenario->id, "verdicts", verdicts, "client", "status",
                                    (json_int_t)ending->status, "timed_out", ending->timed_out,
                                    "output", ending->output, "transcript",
                                    report_transcript(&arena, transcript), "requests_omitted",
                                    (json_int_t)transcript->omitted));
    report_count(&runner->tally, verdicts);
    runner->silent_runs += !transcript->first;
    print_rows(&arena, runner->lab, verdicts);
    arena_free(&arena);
}

static void client_ended(void *owner, struct client_ending ending, struct slice output)
{
    struct runner *runner = owner;
    runner->process = NULL;
    lab_end(runner->lab, ending, output);
    if (!runner->is_control) {
        record_result(runner);
        runner->queue++;
    }
    runner->is_control = false;
    run_next(runner);
}

static bool launch(struct runner *runner, const struct scenario *scenario)
{
    assert(!runner->process);
    struct lab *lab = runner->lab;
    if (!lab_begin(lab, scenario))
        return error_set(&runner->problem, "cannot write to the database");
    struct arena arena = {0};
    char *context = memory_check(json_dumps(lab_context(lab, &arena), JSON_COMPACT));
    arena_defer(&arena, free, context);
    runner->process =
        client_process_start(&(struct client_launch){server_loop(lab->server), runner->command,
                                                     lab->policy->services[0].url, context,
                                                     runner->seconds, client_ended, runner},
                             &runner->problem);
    arena_free(&arena);
    return runner->process != NULL;
}

static void run_next(struct runner *runner)
{
    runner->finished = !*runner->queue;
    if (runner->finished || !launch(runner, runner->is_control ? scenarios : *runner->queue))
        uv_stop(server_loop(runner->lab->server));
}

void runner_start(struct runner *runner)
{
    runner->results = arena_json(&runner->lab->arena, json_array());
    runner->lab->runner = runner;
    runner->is_control = runner->queue[0] != scenarios;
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
    fflush(stdout);
}
