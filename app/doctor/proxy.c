/* What a proxy does to requests and responses, judged from the server's echo of one request. */
#include "app/doctor/doctor.h"
#include "app/monitor/probe.h"
#include "core/base/json.h"
#include "core/base/memory.h"

#include <string.h>

/* This address is reserved for documentation, so no proxy has a real client there. */
#define CLAIMED_ADDRESS "192.0.2.99"

/* Names are in lower case, as in the echo. MCP needs all but the first. */
static const char *const sent_headers[] = {
    ("x-forwarded-for: " CLAIMED_ADDRESS),
    "authorization: Bearer probe",
    "mcp-protocol-version: probe",
    "mcp-session-id: probe",
    "mcp-method: probe",
    "mcp-name: probe",
    "mcp-param-probe: probe",
    "last-event-id: probe",
};

static struct doctor_request probe_at(const struct doctor *doctor, const char *path)
{
    return (struct doctor_request){
        .url = arena_format(doctor->arena, "%s%s?ticket=%s", doctor->served.public_url, path,
                            doctor->ticket),
        .ca_file = doctor->ca_file,
    };
}

struct doctor_request doctor_echo_request(const struct doctor *doctor)
{
    struct doctor_request request = probe_at(doctor, PROBE_ECHO_PATH);
    request.headers = (struct strings){sent_headers, COUNT_OF(sent_headers)};
    return request;
}

static const json_t *echoed(const struct doctor *doctor, const char *member)
{
    return json_object_get(doctor->echo.json, member);
}

static const char *echoed_header(const struct doctor *doctor, const char *name)
{
    return json_member_text(echoed(doctor, "headers"), name);
}

bool doctor_check_host(struct doctor *doctor)
{
    const char *host = echoed_header(doctor, "host");
    const char *finding = arena_format(doctor->arena, "Host arrives as \"%s\"", host ? host : "");
    if (json_is_true(echoed(doctor, "host_is_ours")))
        return verdict_pass("host", finding);
    return verdict_fail(&doctor->verdicts, "host", finding,
                        "have the proxy pass Host on unchanged, with its port. In nginx: "
                        "proxy_set_header Host $http_host;");
}

/*
 * The sign-in throttle goes by the client's address, so clients must neither share one address nor
 * be able to choose theirs.
 */
bool doctor_check_forwarding(struct doctor *doctor)
{
    static const char add_header[] = "have the proxy set X-Forwarded-For. In nginx: "
                                     "proxy_set_header X-Forwarded-For $remote_addr;";
    struct arena *arena = doctor->arena;
    struct verdicts *verdicts = &doctor->verdicts;
    const char *proxy = json_string_value(echoed(doctor, "neighbour"));
    const char *client = echoed_header(doctor, "x-forwarded-for");
    bool is_trusted = json_is_true(echoed(doctor, "neighbour_is_trusted"));
    bool is_claimed = text_equal(client, CLAIMED_ADDRESS);
    struct address address;
    bool names_client = !is_claimed && address_parse(slice_of(client), &address);

    if (is_claimed &&
        json_integer_value(echoed(doctor, "neighbour_port")) == doctor->echo.local_port)
        return verdict_pass("forwarding", "there is no proxy in between");
    if (names_client && is_trusted)
        return verdict_pass("forwarding",
                            arena_format(arena, "the proxy at %s names the client", proxy));
    const char *shared = arena_format(
        arena, "all clients seem to come from %s, and so share one limit on sign-in attempts",
        proxy);
    if (names_client)
        return verdict_fail(verdicts, "forwarding", shared,
                            arena_format(arena, "set \"trustedProxies\": [\"%s\"]", proxy));
    if (is_claimed && is_trusted)
        return verdict_fail(verdicts, "forwarding",
                            "the trusted proxy passes on whatever address a client claims",
                            add_header);
    return verdict_warn(verdicts, "forwarding", shared,
                        arena_format(arena, "%s And list it in \"trustedProxies\"", add_header));
}

bool doctor_check_headers(struct doctor *doctor)
{
    struct arena *arena = doctor->arena;
    const char *lost[COUNT_OF(sent_headers)];
    size_t count = 0;
    for (size_t i = 1; i < COUNT_OF(sent_headers); i++) {
        const char *line = sent_headers[i];
        lost[count] = arena_text(arena, (struct slice){line, strcspn(line, ":")});
        count += !echoed_header(doctor, lost[count]);
    }
    if (!count)
        return verdict_pass("headers", "Authorization and the headers of MCP arrive");
    return verdict_fail(&doctor->verdicts, "headers",
                        arena_format(arena, "the proxy drops %s",
                                     strings_join(arena, (struct strings){lost, count}, ", ")),
                        "have it pass on Authorization, Last-Event-ID and every Mcp-* header");
}

bool doctor_check_streaming(struct doctor *doctor)
{
    struct doctor_request request = probe_at(doctor, PROBE_STREAM_PATH);
    request.first_event = true;
    struct doctor_response result = doctor_request_send(doctor->arena, &request);
    if (result.failure == FAILURE_NONE && result.status == 200)
        return verdict_pass("streaming", "an event arrives while its stream is open");
    return verdict_fail(
        &doctor->verdicts, "streaming",
        result.status > 200
            ? arena_format(doctor->arena, "a stream is answered with HTTP %ld", result.status)
            : "events are held back, so progress and questions never reach a client in time",
        "turn off buffering and compression of text/event-stream. In nginx: proxy_buffering off;");
}
