/* Which stdio services are confined, and what the kernel leaves open to those that are. */
#include "app/doctor/doctor.h"
#include "core/base/json.h"
#include "mcp/backend/sandbox/landlock.h"

static void warn_unconfined(struct doctor *doctor, const char *name)
{
    verdict_warn(&doctor->verdicts, "sandbox",
                 arena_format(doctor->arena, "%s: unconfined, and several people may use it",
                              name ? name : ""),
                 "set \"sandbox\": true, or give --sandbox, to keep each user's server from the "
                 "others' files and from postern's keys");
}

static void describe_kernel(struct doctor *doctor)
{
    struct error error;
    int abi = landlock_abi(&error);
    if (!abi) {
        verdict_fail(&doctor->verdicts, "sandbox", "this kernel cannot confine a server",
                     error.message);
        return;
    }
    verdict_pass("sandbox", arena_format(doctor->arena, "this kernel has Landlock ABI %d", abi));
    verdict_print("", "    open:",
                  "the names, sizes and times of files outside; any host and port, loopback "
                  "included, unless \"network\" is false; memory, processor and disk");
    if (abi < LANDLOCK_SCOPES)
        verdict_print("", "    open:",
                      "a signal to a process that takes the number of a server's own child just as "
                      "that ends (closed from Linux 6.12)");
    if (abi < LANDLOCK_UNIX_PATHS)
        verdict_print("", "    refused:",
                      "Unix sockets even between a server's own processes, but for socketpair()");
}

void doctor_check_sandbox(struct doctor *doctor, const struct policy *policy)
{
    bool is_used = false;
    const json_t *served = policy ? NULL : json_object_get(doctor->echo.json, "backends");
    for (size_t i = 0; i < json_array_size(served); i++) {
        const json_t *backend = json_array_get(served, i);
        is_used |= json_is_true(json_object_get(backend, "sandboxed"));
        if (json_is_true(json_object_get(backend, "unconfined")))
            warn_unconfined(doctor, json_member_text(backend, "name"));
    }
    for (size_t i = 0; policy && i < policy->service_count; i++) {
        is_used |= policy->services[i].backend.sandbox.enabled;
        if (service_is_unconfined_for_many(&policy->services[i]))
            warn_unconfined(doctor, policy->services[i].name);
    }
    if (is_used)
        describe_kernel(doctor);
}
