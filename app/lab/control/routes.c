/*
 * The lab's control routes, and who may use them. The server has checked Host, which stops a
 * rebound name, and the origin of each POST; it sends no CORS headers here. That leaves programs on
 * this machine, or on an exposed lab whoever has the printed secret.
 */
#include "app/lab/control/routes.h"

#include "app/lab/automatic_consent.h"
#include "app/lab/control/action.h"
#include "app/lab/control/live_page.h"
#include "app/lab/filter/exchange.h"
#include "app/lab/report.h"
#include "core/base/json.h"
#include "web/page.h"
#include "web/server/inspect.h"

#include <stdlib.h>
#include <string.h>

#define PAGE_PATH "/lab"
#define API_PATH "/lab/api/"
#define COOKIE "postern-lab"
#define NEEDS_SECRET "this lab is exposed, so its controls need the secret that it printed"

static bool may_control(const struct lab *lab, const struct http_request *request)
{
    return !lab->control_secret ||
           secret_equal(http_credentials(request, "Bearer"), lab->control_secret) ||
           secret_equal(http_cookie(request, COOKIE), lab->control_secret);
}

static json_t *describe_state(struct lab *lab, struct arena *arena)
{
    const struct transcript *transcript = &lab->transcript;
    const struct scenario *scenario = lab->state.scenario;
    return arena_json(arena,
                      json_pack("{ss ss sO sI sI ss?}", "scenario", scenario->name, "url",
                                lab_client_url(lab), "context", lab_context(lab, arena),
                                "clock_offset_seconds", (json_int_t)(lab->clock.offset_ms / 1000),
                                "requests_omitted", (json_int_t)transcript->omitted, "incomplete",
                                report_incompleteness(arena, scenario, transcript)));
}

static void send_view(struct lab *lab, const char *name, struct http_response *response)
{
    struct arena *arena = response->arena;
    if (text_equal(name, "state"))
        http_send_json(response, 200, describe_state(lab, arena));
    else if (text_equal(name, "scenarios"))
        http_send_json(response, 200, report_scenarios(arena, lab->settings.profile));
    else if (text_equal(name, "transcript"))
        http_send_json(response, 200, report_transcript(arena, &lab->transcript));
    else if (text_equal(name, "verdicts"))
        http_send_json(response, 200,
                       report_verdicts(arena, lab->state.scenario, &lab->transcript));
    else
        http_send_error(response, 404, "not_found",
                        "GET takes state, scenarios, transcript and verdicts");
}

/* JSON or a form, whatever Content-Type says: `curl -d` calls everything a form. */
static json_t *read_parameters(const struct http_request *request)
{
    struct slice body = slice_trim(request->body);
    if (!slice_starts_with(body, "{"))
        return form_to_json(request->arena, body);
    return arena_json(request->arena, json_loadb(body.data, body.length, 0, NULL));
}

static struct action_result perform(struct lab *lab, const struct http_request *request,
                                    const char *name)
{
    const json_t *parameters = read_parameters(request);
    if (lab->runner)
        return (struct action_result){409, "the lab is running a command, which has the controls"};
    if (!parameters)
        return (struct action_result){400, "the body is not valid JSON"};
    return action_perform(lab, request->arena, name ? name : json_member_text(parameters, "action"),
                          parameters);
}

static void api_endpoint(void *context, const struct http_request *request,
                         struct http_response *response)
{
    struct lab *lab = context;
    const char *name = request->path + strlen(API_PATH);
    if (inspect_page_origin(request)) {
        http_send_error(response, 403, "forbidden_origin", "other sites may not use the controls");
    } else if (!may_control(lab, request)) {
        http_add_header(response, "WWW-Authenticate", "Bearer");
        http_send_error(response, 401, "unauthorized", NEEDS_SECRET ", as Authorization: Bearer");
    } else if (request->method == HTTP_GET) {
        send_view(lab, name, response);
    } else {
        struct action_result result = perform(lab, request, name);
        if (result.problem)
            http_send_error(response, result.status, "refused", result.problem);
        else
            send_view(lab, text_equal(name, "finish") ? "verdicts" : "state", response);
    }
}

/* The printed link has the secret, which moves to a cookie and out of the address bar. */
static void remember_secret(const struct lab *lab, struct http_response *response)
{
    http_add_header(response, "Set-Cookie",
                    arena_format(response->arena,
                                 COOKIE "=%s; Path=" PAGE_PATH "; HttpOnly; SameSite=Lax%s",
                                 lab->control_secret, lab->policy->https ? "; Secure" : ""));
    http_redirect(response, PAGE_PATH);
}

/* A form names the page that it is on, so the second click of a double click sends the same. */
static bool repeats_last_form(const struct lab *lab, const struct http_request *request)
{
    const json_t *parameters = read_parameters(request);
    return json_object_get(parameters, "once") && lab->last_form &&
           slice_is(request->body, lab->last_form);
}

static void submit_form(struct lab *lab, const struct http_request *request,
                        struct http_response *response)
{
    struct action_result result = {200, NULL};
    if (!repeats_last_form(lab, request))
        result = perform(lab, request, NULL);
    if (result.problem) {
        page_send_error(request, response, result.status, "refused", result.problem);
        return;
    }
    free(lab->last_form);
    lab->last_form = memory_string(arena_text(request->arena, request->body));
    http_redirect(response, PAGE_PATH);
}

static void page_endpoint(void *context, const struct http_request *request,
                          struct http_response *response)
{
    struct lab *lab = context;
    const json_t *query = form_to_json(request->arena, slice_of(request->query));
    if (secret_equal(json_member_text(query, "secret"), lab->control_secret)) {
        remember_secret(lab, response);
    } else if (!may_control(lab, request)) {
        page_send_error(request, response, 403, "unauthorized", NEEDS_SECRET "; open that link");
    } else if (request->method == HTTP_GET) {
        live_page_send(lab, request, json_member_text(query, "since"), response);
    } else {
        submit_form(lab, request, response);
    }
}

struct route_table control_routes(struct lab *lab)
{
    static const struct route routes[] = {
        {PAGE_PATH, HTTP_GET | HTTP_POST, LANE_LOOP, EXPOSE_PAGE, page_endpoint},
        {API_PATH, HTTP_GET | HTTP_POST, LANE_LOOP, EXPOSE_PAGE, api_endpoint},
        /* Last, since an interactive lab leaves it out. */
        {"/authorize", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, automatic_consent_endpoint},
    };
    return (struct route_table){routes, COUNT_OF(routes) - lab->settings.interactive, lab, NULL};
}

bool control_owns_path(const char *path)
{
    return text_equal(path, PAGE_PATH) || slice_starts_with(slice_of(path), API_PATH);
}
