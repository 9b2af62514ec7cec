#include "app/lab/report_file.h"

#include "core/base/json.h"
#include "web/page.h"
#include "web/template.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * A failed MUST and an incomplete run are JUnit failures, as for the exit status. A failed SHOULD
 * is reported as skipped.
 */
static void mark_cases(json_t *suite)
{
    json_t *verdicts = json_object_get(suite, "verdicts");
    struct tally tally = {0};
    report_count(&tally, verdicts);
    size_t index;
    json_t *verdict;
    json_array_foreach (verdicts, index, verdict) {
        const char *result = json_member_text(verdict, "result");
        bool is_failure =
            text_equal(result, "fail") && text_equal(json_member_text(verdict, "level"), "MUST");
        page_set_flag(verdict, "is_failure", is_failure);
        page_set_flag(verdict, "is_skipped", !is_failure && !text_equal(result, "pass"));
    }
    size_t incomplete = json_member_text(suite, "incomplete") != NULL;
    size_t tests = json_array_size(verdicts) + incomplete;
    size_t failures = tally.failed_musts + incomplete;
    size_t skipped = tests - failures - tally.passed;
    json_object_update_new(suite, json_pack("{sI sI sI}", "tests", (json_int_t)tests, "failures",
                                            (json_int_t)failures, "skipped", (json_int_t)skipped));
}

static bool write_junit(const json_t *report, FILE *file)
{
    json_t *values = json_deep_copy(report);
    const json_t *suites = json_object_get(values, "scenarios");
    for (size_t i = 0; i < json_array_size(suites); i++)
        mark_cases(json_array_get(suites, i));
    struct buffer xml = {0};
    bool written = template_render(&xml, &embedded_templates, "lab_junit.xml", values) &&
                   fputs(buffer_text(&xml), file) >= 0;
    buffer_free(&xml);
    json_decref(values);
    return written;
}

bool report_file_write(const struct runner *runner, const char *path, struct error *error)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return error_set(error, "cannot write %s: %m", path);
    json_t *report =
        json_pack("{sb ss* so sO}", "complete", runner->finished, "problem", runner_problem(runner),
                  "summary", report_tally(&runner->tally), "scenarios", runner->results);
    bool written = slice_ends_with(slice_of(path), ".xml")
                       ? write_junit(report, file)
                       : json_dumpf(report, file, JSON_INDENT(2)) == 0 && fputc('\n', file) != EOF;
    json_decref(report);
    written &= fclose(file) == 0;
    return written || error_set(error, "cannot write %s: %m", path);
}

/* What is written to a pipe or a terminal cannot be taken back. */
bool report_file_prepare(const struct runner *runner, const char *path, struct error *error)
{
    struct stat status;
    bool is_stream = slice_starts_with(slice_of(path), "/dev/") ||
                     (stat(path, &status) == 0 && S_ISFIFO(status.st_mode));
    if (!is_stream)
        return report_file_write(runner, path, error);
    return access(path, W_OK) == 0 || error_set(error, "cannot write %s: %m", path);
}
