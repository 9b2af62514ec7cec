/* A client's first steps: the 401, the resource's metadata (RFC 9728), and ours (RFC 8414). */
#include "app/doctor/doctor.h"
#include "core/base/json.h"
#include "core/base/memory.h"
#include "web/fetch.h"

#include <string.h>

static const char pass_well_known[] =
    "have the proxy pass /.well-known/ to postern unchanged and uncached; rules for certificates "
    "or for hidden files often catch it";

static const char *describe(struct arena *arena, const char *url,
                            const struct doctor_response *result)
{
    if (result->failure != FAILURE_NONE)
        return arena_format(arena, "%s: %s", url, result->why);
    return arena_format(arena, "%s answers HTTP %ld", url, result->status);
}

/* Whether `url` is a JSON document whose `member` is `expected`. */
static bool check_document(struct doctor *doctor, const char *url, const char *member,
                           const char *expected)
{
    struct arena *arena = doctor->arena;
    struct doctor_response result = doctor_request_send(
        arena, &(struct doctor_request){.url = url, .ca_file = doctor->ca_file});
    const char *found = json_member_text(result.json, member);
    if (result.status == 200 && text_equal(found, expected))
        return verdict_pass("discovery", url);
    const char *finding = describe(arena, url, &result);
    if (result.status == 200)
        finding = arena_format(arena, "%s, but its %s is %s and not %s", finding, member,
                               found ? found : "missing", expected);
    return verdict_fail(&doctor->verdicts, "discovery", finding, pass_well_known);
}

static bool check_challenge(struct doctor *doctor, const char *url, const char *metadata_url)
{
    static const char *const headers[] = {"Content-Type: application/json",
                                          "Accept: application/json, text/event-stream"};
    struct arena *arena = doctor->arena;
    const struct doctor_request request = {
        .url = url,
        .ca_file = doctor->ca_file,
        .headers = {headers, COUNT_OF(headers)},
        .json = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}",
    };
    struct doctor_response result = doctor_request_send(arena, &request);
    const char *finding = describe(arena, url, &result);
    if (result.status != 401)
        return verdict_fail(&doctor->verdicts, "challenge",
                            arena_format(arena, "%s, not the 401 that starts a login", finding),
                            "have the proxy pass this path to postern, add no Authorization of "
                            "its own, and leave error responses as they are");
    if (!strstr(result.challenge, arena_format(arena, "resource_metadata=\"%s\"", metadata_url)))
        return verdict_fail(&doctor->verdicts, "challenge",
                            arena_format(arena, "%s without postern's WWW-Authenticate", finding),
                            "have the proxy pass that header on, and ask for no login of its own");
    return verdict_pass("challenge", arena_format(arena, "%s asks for a login", url));
}

void doctor_check_discovery(struct doctor *doctor)
{
    struct arena *arena = doctor->arena;
    const char *issuer = doctor->served.public_url;
    check_document(doctor, arena_format(arena, "%s/.well-known/oauth-authorization-server", issuer),
                   "issuer", issuer);
    /* Servers that are hosted elsewhere have no backend, and answer for themselves. */
    const json_t *backends = json_object_get(doctor->echo.json, "backends");
    for (size_t i = 0; i < json_array_size(backends); i++) {
        const char *path = json_member_text(json_array_get(backends, i), "path");
        if (!path || path[0] != '/')
            continue;
        const char *url = arena_format(arena, "%s%s", issuer, path);
        const char *metadata_url =
            arena_format(arena, "%s/.well-known/oauth-protected-resource%s", issuer, path);
        check_document(doctor, metadata_url, "resource", url);
        check_challenge(doctor, url, metadata_url);
    }
}

bool doctor_check_sso(struct doctor *doctor)
{
    const char *problem = json_member_text(doctor->echo.json, "sso_problem");
    return !problem || verdict_fail(&doctor->verdicts, "sso", problem,
                                    "correct \"sso\" or the server's environment, and restart");
}

void doctor_check_outbound(struct doctor *doctor)
{
    const char *no_route = json_member_text(doctor->echo.json, "no_route");
    if (no_route)
        verdict_warn(
            &doctor->verdicts, "outbound",
            arena_format(doctor->arena, "the last fetch for a client failed, at %s", no_route),
            "with no way out to the internet, " FETCH_CURE);
}
