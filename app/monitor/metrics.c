/* A label's value is a word of ours or a service's name, so none needs escaping. */
#include "app/monitor/metrics.h"

#include "app/monitor/monitor.h"

#include <inttypes.h>

#define NANOSECONDS UINT64_C(1000000000)

static const uint64_t bucket_microseconds[TRAFFIC_BUCKETS - 1] = {
    100, 250, 1000, 2500, 10000, 25000, 100000, 250000, 1000000, 2500000, 10000000, 60000000,
};

void traffic_count(struct traffic *traffic, enum request_kind kind,
                   const struct http_answer *answer)
{
    struct kind_traffic *counts = &traffic->kinds[kind];
    size_t bucket = 0;
    while (bucket < COUNT_OF(bucket_microseconds) &&
           answer->nanoseconds > bucket_microseconds[bucket] * 1000)
        bucket++;
    counts->by_duration[bucket]++;
    counts->nanoseconds += answer->nanoseconds;
    counts->by_status[answer->response->status < TRAFFIC_STATUSES ? answer->response->status : 0]++;
}

struct exposition {
    struct buffer *out;
    struct arena *arena;
    const char *family; /* the one being written */
};

static void begin_family(struct exposition *text, const char *name, const char *type,
                         const char *help)
{
    text->family = arena_format(text->arena, "postern_%s", name);
    buffer_append_text(text->out, arena_format(text->arena, "# HELP %s %s\n# TYPE %s %s\n",
                                               text->family, help, text->family, type));
}

/* `rest` is what follows the family's name: a suffix, labels, or both. */
static void add_sample(struct exposition *text, const char *rest, uint64_t value)
{
    buffer_append_text(text->out,
                       arena_format(text->arena, "%s%s %" PRIu64 "\n", text->family, rest, value));
}

static void add_seconds(struct exposition *text, const char *rest, uint64_t nanoseconds)
{
    buffer_append_text(text->out,
                       arena_format(text->arena, "%s%s %" PRIu64 ".%09" PRIu64 "\n", text->family,
                                    rest, nanoseconds / NANOSECONDS, nanoseconds % NANOSECONDS));
}

static void write_requests(struct exposition *text, const struct traffic *traffic)
{
    begin_family(text, "http_requests_total", "counter", "Requests answered.");
    for (enum request_kind kind = 0; kind < KIND_COUNT; kind++)
        for (unsigned status = 0; status < TRAFFIC_STATUSES; status++)
            if (traffic->kinds[kind].by_status[status])
                add_sample(text,
                           arena_format(text->arena, "{kind=\"%s\",status=\"%u\"}",
                                        request_kind_name(kind), status),
                           traffic->kinds[kind].by_status[status]);
}

static void write_histogram(struct exposition *text, const char *kind,
                            const struct kind_traffic *counts)
{
    struct arena *arena = text->arena;
    uint64_t total = 0;
    for (size_t i = 0; i < TRAFFIC_BUCKETS; i++) {
        const char *bound = i < COUNT_OF(bucket_microseconds)
                                ? arena_format(arena, "%g", (double)bucket_microseconds[i] / 1e6)
                                : "+Inf";
        total += counts->by_duration[i];
        add_sample(text, arena_format(arena, "_bucket{kind=\"%s\",le=\"%s\"}", kind, bound), total);
    }
    add_seconds(text, arena_format(arena, "_sum{kind=\"%s\"}", kind), counts->nanoseconds);
    add_sample(text, arena_format(arena, "_count{kind=\"%s\"}", kind), total);
}

static void write_backends(struct exposition *text, struct backends *backends,
                           const struct policy *policy)
{
    static const struct {
        const char *name;
        const char *type;
        const char *help;
    } families[] = {
        {"backend_up", "gauge", "0 if nothing has started since the backend last failed."},
        {"backend_instances", "gauge", "Children or upstream sessions that are ready."},
        {"backend_failures_total", "counter", "Starts that failed, and unexpected ends."},
        {"backend_restarts_total", "counter", "Launches that followed a failure."},
    };
    for (size_t family = 0; family < COUNT_OF(families); family++) {
        begin_family(text, families[family].name, families[family].type, families[family].help);
        for (size_t i = 0; i < policy->service_count; i++) {
            const struct service *service = &policy->services[i];
            struct backend_health health;
            if (!backends_health(backends, text->arena, service->name, &health))
                continue;
            const uint64_t values[COUNT_OF(families)] = {
                health.state != BACKEND_FAILING && !service->backend.problem,
                health.running,
                (uint64_t)health.failures,
                (uint64_t)health.restarts,
            };
            add_sample(text, arena_format(text->arena, "{service=\"%s\"}", service->name),
                       values[family]);
        }
    }
}

void metrics_write(struct buffer *out, const struct monitor *monitor,
                   const struct http_request *request)
{
    const struct traffic *traffic = &monitor->traffic;
    struct exposition text = {out, request->arena, NULL};
    struct http_load load = http_server_load(request);
    begin_family(&text, "build_info", "gauge", "The version that is running.");
    add_sample(&text, "{version=\"" POSTERN_VERSION "\"}", 1);
    begin_family(&text, "http_connections", "gauge", "Open connections.");
    add_sample(&text, "", load.connections);
    begin_family(&text, "http_streams", "gauge", "Open event streams.");
    add_sample(&text, "", load.streams);
    begin_family(&text, "loop_longest_stall_seconds", "gauge",
                 "The longest turn of the event loop since the start.");
    add_seconds(&text, "", monitor->stalls.longest_ns);
    if (monitor->tls) {
        begin_family(&text, "certificate_expiry_timestamp_seconds", "gauge",
                     "When the certificate in use expires, in Unix time.");
        add_sample(&text, "", (uint64_t)tls_expires_at(monitor->tls));
    }
    write_requests(&text, traffic);
    begin_family(&text, "http_request_duration_seconds", "histogram",
                 "From a request's first line to its response's headers.");
    for (enum request_kind kind = 0; kind < KIND_COUNT; kind++)
        write_histogram(&text, request_kind_name(kind), &traffic->kinds[kind]);
    write_backends(&text, monitor->backends, request->policy);
}
