#include "app/doctor/doctor.h"
#include "app/server/runtime.h"
#include "core/base/folder.h"
#include "core/base/json.h"
#include "mcp/backend/sandbox/homes.h"

void doctor_report_backends(struct doctor *doctor)
{
    const json_t *backends = json_object_get(doctor->echo.json, "backends");
    for (size_t i = 0; i < json_array_size(backends); i++) {
        const json_t *backend = json_array_get(backends, i);
        const char *name = json_member_text(backend, "name");
        const char *problem = json_member_text(backend, "problem");
        const char *finding = arena_format(doctor->arena, "%s: %s", name ? name : "",
                                           problem ? problem : "the server knows of no failure");
        if (problem)
            verdict_fail(&doctor->verdicts, "backend", finding,
                         "see its output in the server's log, or run doctor with --config");
        else
            verdict_pass("backend", finding);
    }
}

struct backend_check {
    struct doctor *doctor;
    struct runtime *runtime;
    struct caller caller;
    struct lookup lookup;
    bool done;
};

static const char *cure_for(const struct backend_settings *backend)
{
    if (backend->problem)
        return "correct its entry, or set what it names in the environment of serve and doctor";
    if (backend->kind == BACKEND_HTTP)
        return "start the upstream, and check its \"url\" and \"headers\"";
    if (backend->sandbox.enabled)
        return "postern check lists what its sandbox holds. Grant more with \"sandbox\": "
               "{\"read\": [PATH], \"write\": [PATH]}, or try it once with \"sandbox\": false";
    return "run its command by hand, as the account that serves; check its PATH, \"env\" and "
           "\"cwd\", and raise \"startSeconds\" if it is only slow";
}

static void show_stderr(const struct backend_check *check)
{
    struct arena *arena = check->doctor->arena;
    struct backend_health health;
    if (!backends_health(check->runtime->backends, arena, check->caller.service->name, &health))
        return;
    struct slice line;
    for (struct slice rest = slice_of(health.recent_stderr); slice_next(&rest, '\n', &line);)
        if (line.length && !slice_starts_with(line, HEALTH_LAUNCH_MARK))
            verdict_print("", "    stderr:", arena_text(arena, line));
}

static void on_ready(struct lookup *lookup, const struct catalogue *catalogue,
                     const struct rpc_error *error)
{
    struct backend_check *check = CONTAINER_OF(lookup, struct backend_check, lookup);
    struct doctor *doctor = check->doctor;
    const struct service *service = check->caller.service;
    check->done = true;
    if (catalogue) {
        verdict_pass("backend", arena_format(doctor->arena, "%s: starts, and lists %zu tools",
                                             service->name, catalogue->tool_count));
        return;
    }
    verdict_fail(&doctor->verdicts, "backend",
                 arena_format(doctor->arena, "%s: %s", service->name, error->message),
                 cure_for(&service->backend));
    show_stderr(check);
}

/* The wait is bounded by the service's startSeconds or callSeconds. */
static void check_backend(struct backend_check *check)
{
    struct doctor *doctor = check->doctor;
    struct principal *principal = &check->caller.principal;
    const struct service *service = check->caller.service;
    if (service->backend.connection.destination && !service->backend.problem) {
        verdict_pass("backend",
                     arena_format(doctor->arena,
                                  "%s: not started, as it needs a user's own credentials",
                                  service->name));
        return;
    }
    if (service->backend.needs_user && !principal->user_name && !service->backend.problem) {
        verdict_warn(&doctor->verdicts, "backend",
                     arena_format(doctor->arena, "%s: not started, as it differs for each user",
                                  service->name),
                     "give --user NAME");
        return;
    }
    if (!principal->user_name)
        principal->user_name = "doctor";
    check->lookup = (struct lookup){.caller = &check->caller, .ready = on_ready};
    backends_look_up(check->runtime->backends, &check->lookup);
    while (!check->done)
        uv_run(&check->runtime->loop, UV_RUN_ONCE);
}

/*
 * The backends run on a temporary data directory, because a backend records its tools and the
 * server may be using the real one.
 */
void doctor_start_backends(struct doctor *doctor, const struct policy *policy, const char *user)
{
    struct error error;
    const char *directory = folder_create_temporary(doctor->arena, "postern-", &error);
    struct runtime *runtime =
        directory ? runtime_open(directory, NULL, doctor->clock, doctor->log, &error) : NULL;
    if (runtime) {
        backends_configure(runtime->backends, policy);
        struct caller caller = {
            .policy = policy,
            .principal = {.user_id = "doctor", .user_name = user},
            .scope = "",
            .era = ERA_PER_REQUEST,
            .capabilities = SLICE("{}"),
        };
        for (size_t i = 0; i < policy->service_count; i++) {
            caller.service = &policy->services[i];
            if (caller.service->backend.connection.oauth.enabled &&
                !caller.service->backend.problem)
                doctor_check_upstream_login(doctor, policy, caller.service);
            if (caller.service->backend.kind != BACKEND_ELSEWHERE && !caller.service->members)
                check_backend(&(struct backend_check){
                    .doctor = doctor, .runtime = runtime, .caller = caller});
        }
        runtime_stop(runtime);
        runtime_close(runtime);
        homes_sweep(directory, policy, NULL);
    } else {
        verdict_fail(&doctor->verdicts, "backend", error.message,
                     "set TMPDIR to a directory that can be written");
    }
    if (directory)
        folder_remove(directory);
}
