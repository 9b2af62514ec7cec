#include "app/lab/control/live_page.h"

#include "app/lab/report.h"
#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/crypto/digest.h"
#include "web/page.h"
#include "web/template.h"

#include <inttypes.h>
#include <stdlib.h>

static void add_scenarios(const struct lab *lab, struct arena *arena, json_t *values)
{
    const struct scenario *current = lab->state.scenario;
    for (const struct scenario **each = scenario_list(arena, lab->settings.profile); *each;
         each++) {
        json_t *item = page_add_item(values, "scenarios");
        page_set_text(item, "name", (*each)->name);
        page_set_flag(item, "selected", *each == current);
    }
    page_set_text(values, "scenario", current->name);
    page_set_text(values, "lab_does", current->lab_does);
    page_set_text(values, "client_must", current->client_must);
    const json_t *given = lab->fixtures.credentials[current->credentials];
    page_set_text(values, "client_id", json_member_text(given, "client_id"));
    page_set_text(values, "document", json_member_text(given, "client_metadata_url"));
}

/* Failures come first. */
static void add_verdicts(const struct lab *lab, struct arena *arena, json_t *values)
{
    json_t *verdicts = report_verdicts(arena, lab->state.scenario, &lab->transcript);
    struct tally tally = {0};
    report_count(&tally, verdicts);
    json_t *ordered = json_array();
    size_t failures = 0;
    size_t index;
    json_t *verdict;
    json_array_foreach (verdicts, index, verdict) {
        const char *result = json_member_text(verdict, "result");
        page_set_flag(verdict, "is_pass", text_equal(result, "pass"));
        page_set_flag(verdict, "is_failure", text_equal(result, "fail"));
        json_array_insert(ordered, text_equal(result, "fail") ? failures++ : index, verdict);
    }
    json_object_set_new(values, "verdicts", ordered);
    json_object_set_new(values, "tally", report_tally(&tally));
}

/* An object as rows of a name and a value, since templates know only fixed names. */
static void add_fields(json_t *item, const char *list, json_t *object)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        json_t *field = page_add_item(item, list);
        char *spelled = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
        page_set_text(field, "name", name);
        page_set_text(field, "value", spelled ? spelled : json_string_value(value));
        free(spelled);
    }
}

static bool shows_failure(const json_t *verdicts, const json_t *number)
{
    for (size_t i = 0; i < json_array_size(verdicts); i++) {
        const json_t *verdict = json_array_get(verdicts, i);
        const json_t *requests = json_object_get(verdict, "requests");
        if (json_is_true(json_object_get(verdict, "is_failure")) &&
            json_equal(json_array_get(requests, json_array_size(requests) - 1), number))
            return true;
    }
    return false;
}

static void add_timeline(const struct lab *lab, struct arena *arena, json_t *values)
{
    json_t *entries = report_transcript(arena, &lab->transcript);
    json_int_t run = 1;
    size_t index;
    json_t *entry;
    json_array_foreach (entries, index, entry) {
        page_set_flag(entry, "begins_run", json_integer_value(json_object_get(entry, "run")) > run);
        run = json_integer_value(json_object_get(entry, "run"));
        page_set_flag(entry, "is_control", text_equal(json_member_text(entry, "step"), "control"));
        const json_t *request = json_object_get(entry, "request");
        const json_t *reply = json_object_get(entry, "reply");
        json_t *body = json_object_get(request, "body");
        const char *method = json_member_text(body, "method");
        page_set_text(entry, "purpose", method ? method : json_member_text(body, "grant_type"));
        page_set_flag(entry, "is_refusal",
                      json_integer_value(json_object_get(reply, "status")) >= 400);
        page_set_flag(
            entry, "is_breach",
            shows_failure(json_object_get(values, "verdicts"), json_object_get(entry, "number")));
        add_fields(entry, "sent", json_object_get(request, "query"));
        add_fields(entry, "sent", body);
        add_fields(entry, "sent", json_object_get(request, "headers"));
        add_fields(entry, "sent", json_object_get(request, "dpop"));
        add_fields(entry, "got", json_object_get(reply, "headers"));
        add_fields(entry, "got", json_object_get(reply, "parameters"));
    }
    json_object_set(values, "entries", entries);
    if (run > 1)
        page_set_number(values, "latest_run", run);
    page_set_number(values, "omitted", (json_int_t)lab->transcript.omitted);
}

/* The hash of an inline element that holds these templates. `second` may be NULL. */
static const char *csp_hash_of(struct arena *arena, const char *first, const char *second)
{
    struct buffer text = {0};
    buffer_append(&text, template_source(&embedded_templates, slice_of(first)));
    if (second)
        buffer_append(&text, template_source(&embedded_templates, slice_of(second)));
    struct digest hash = digest_of(buffer_slice(&text));
    buffer_clear(&text);
    base64_encode(&text, digest_slice(&hash));
    const char *source = arena_format(arena, "'sha256-%s'", buffer_text(&text));
    buffer_free(&text);
    return source;
}

/* Unlike the server's pages, this one has a script, which only asks it for news. */
static void allow_script(struct http_response *response)
{
    struct arena *arena = response->arena;
    http_remove_header(response, "Content-Security-Policy");
    http_add_header(response, "Content-Security-Policy",
                    arena_format(arena,
                                 "default-src 'none'; style-src %s; script-src %s; connect-src "
                                 "'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
                                 csp_hash_of(arena, "style.css", "lab.css"),
                                 csp_hash_of(arena, "lab.js", NULL)));
}

void live_page_send(struct lab *lab, const struct http_request *request, const char *since,
                    struct http_response *response)
{
    struct arena *arena = request->arena;
    const char *version = arena_format(arena, "%" PRIu64, lab->version);
    if (text_equal(since, version)) {
        response->status = 204;
        return;
    }
    json_t *values = page_values(request);
    page_set_text(values, "version", version);
    page_set_text(values, "service_url", lab_client_url(lab));
    page_set_flag(values, "is_mcp", lab->settings.profile == PROFILE_MCP);
    page_set_text(values, "once", version);
    page_set_flag(values, "finished", lab->transcript.ending.known);
    page_set_number(values, "clock_offset", lab->clock.offset_ms / 1000);
    add_scenarios(lab, arena, values);
    add_verdicts(lab, arena, values);
    add_timeline(lab, arena, values);
    page_send(response, 200, "lab.html", values);
    allow_script(response);
}
