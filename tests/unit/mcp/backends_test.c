/* This program is also the keeper and the stdio server that its tests run. */
#include "app/server/runtime.h"
#include "mcp/backend/channel/keeper.h"
#include "tests/unit/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SLOTS 6
#define DEPTH_MAX 3
#define RESULTS_PER_ERA 300
#define QUESTIONS_PER_ERA 60
#define FORM "\"method\":\"elicitation/create\",\"params\":{\"message\":\"?\"}"
#define CAPABILITIES                                                                               \
    "\"capabilities\":{\"tools\":{\"listChanged\":true},\"resources\":{\"subscribe\":true}}"

static void say(const char *members)
{
    printf("{\"jsonrpc\":\"2.0\",%s}\n", members);
}

static void say_result(struct arena *arena, const char *id, const char *members)
{
    say(arena_format(arena, "\"id\":%s,\"result\":{%s}", id, members));
}

static void say_notice(struct arena *arena, const char *method, const char *members)
{
    say(arena_format(arena, "\"method\":\"notifications/%s\",\"params\":{%s}", method, members));
}

static void misbehave(struct arena *arena, const char *id, bool per_request, uint32_t choice)
{
    if (choice % 2 == 0)
        say_notice(arena, "progress",
                   arena_format(arena, "\"progressToken\":%s,\"progress\":1", id));
    if (choice % 3 == 0)
        say_notice(arena, "message", "\"level\":\"error\",\"data\":1");
    if (choice % 5 == 0)
        say_notice(arena, "resources/updated", "\"uri\":\"a:b\"");
    if (choice % 7 == 0)
        say_notice(arena, "tools/list_changed", "");
    if (choice % 11 < 4 && !per_request)
        say(arena_format(arena, "\"id\":%s," FORM, id));
    if (choice % 13 == 0)
        say_notice(arena, "cancelled", arena_format(arena, "\"requestId\":%s", id));
    if (choice % 101 == 0)
        _exit(1);
    if (choice % 11 < 4 && per_request)
        say_result(arena, id,
                   "\"resultType\":\"input_required\",\"inputRequests\":{\"a\":{" FORM
                   "},\"b\":{" FORM "}}");
    else if (choice % 17 > 3)
        say_result(arena, id, "\"content\":[]");
}

static void answer(struct arena *arena, const struct message *request, bool per_request,
                   uint64_t *seed)
{
    const char *id = arena_text(arena, request->id);
    if (text_equal(request->method, "server/discover") && per_request)
        say_result(arena, id, "\"supportedVersions\":[\"" VERSION_PER_REQUEST "\"]," CAPABILITIES);
    else if (text_equal(request->method, "initialize") && !per_request)
        say_result(arena, id, "\"protocolVersion\":\"" VERSION_HANDSHAKE "\"," CAPABILITIES);
    else if (text_equal(request->method, "subscriptions/listen"))
        say_notice(arena, "subscriptions/acknowledged",
                   arena_format(arena, "\"_meta\":{\"" META_SUBSCRIPTION_ID "\":%s}", id));
    else if (text_equal(request->method, "tools/call"))
        misbehave(arena, id, per_request, support_random(seed));
    else
        say_result(arena, id, "");
}

static int serve(bool per_request)
{
    uint64_t seed = 1;
    char line[4096];
    while (fgets(line, sizeof(line), stdin)) {
        struct arena arena = {0};
        struct message message;
        struct rpc_error error;
        if (message_read(&arena, json_scan(slice_of(line), NULL), &message, &error) &&
            message.kind == MESSAGE_REQUEST)
            answer(&arena, &message, per_request, &seed);
        fflush(stdout);
        arena_free(&arena);
    }
    _exit(0);
}

struct rig {
    char *directory;
    struct clock clock;
    struct log log;
    struct runtime *runtime;
    struct policy *policy;
    struct list parties;
    uint64_t seed;
    unsigned depth;
    unsigned results;
    unsigned questions;
    bool stopping;
};

/* Its one service runs `command`, whose last word is its fingerprint too. */
static struct policy *policy_running(const char *const *command, size_t count)
{
    static const struct scope scopes[] = {{.name = "s:read"}, {.name = "s:write"}};
    struct policy *policy = policy_new();
    struct user_text *arguments = arena_array(&policy->arena, count, sizeof(*arguments));
    const char **words = arena_array(&policy->arena, count, sizeof(*words));
    for (size_t i = 0; i < count; i++) {
        words[i] = arena_string(&policy->arena, command[i]);
        arguments[i].parts = (struct strings){&words[i], 1};
    }
    struct service *service = arena_new(&policy->arena, sizeof(*service));
    *service = (struct service){
        .name = "s",
        .binding = "s",
        .scopes = scopes,
        .scope_count = COUNT_OF(scopes),
        .backend = {.kind = BACKEND_STDIO,
                    .arguments = arguments,
                    .argument_count = count,
                    .start_seconds = 30,
                    .call_seconds = 1,
                    .idle_seconds = 30,
                    .fingerprint = words[count - 1]},
    };
    policy->services = service;
    policy->service_count = 1;
    return policy;
}

static void configure(struct rig *rig, struct policy *policy)
{
    struct policy *previous = rig->policy;
    rig->policy = policy;
    backends_configure(rig->runtime->backends, policy);
    policy_release(previous);
}

static void configure_self(struct rig *rig, bool per_request)
{
    char *self = realpath("/proc/self/exe", NULL);
    struct policy *policy =
        policy_running((const char *[]){self, per_request ? "per-request" : "handshake"}, 2);
    free(self);
    configure(rig, policy);
}

static int set_up(void **state)
{
    struct rig *rig = *state = memory_new(sizeof(*rig));
    struct error error;
    rig->directory = support_directory();
    rig->runtime = runtime_open(rig->directory, NULL, &rig->clock, &rig->log, &error);
    return rig->runtime ? 0 : -1;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    if (!rig->stopping)
        runtime_stop(rig->runtime);
    runtime_close(rig->runtime);
    policy_release(rig->policy);
    support_remove_directory(rig->directory);
    free(rig);
    return 0;
}

/* A call, a look-up or a watch. It is freed the moment that no callback may come for it. */
struct party {
    struct link link;
    struct rig *rig;
    enum {
        CALLING,
        LOOKING,
        WATCHING
    } doing;
    struct call call;
    struct lookup lookup;
    struct watch watch;
    struct question *question; /* unanswered */
};

static void act(struct rig *rig);

static void leave(struct party *party)
{
    struct rig *rig = party->rig;
    list_remove(&party->link);
    policy_release(party->call.caller.policy);
    free(party);
    act(rig);
}

static void dismiss(struct party *party)
{
    if (party->doing == CALLING)
        backends_cancel(&party->call);
    else if (party->doing == LOOKING)
        backends_forget(&party->lookup);
    else
        backends_unwatch(&party->watch);
    leave(party);
}

static void reply(struct party *party)
{
    struct question *question = party->question;
    party->question = NULL;
    if (question)
        question->answer(question, &(struct outcome){.result = SLICE("{\"action\":\"cancel\"}")});
}

static void call_notified(struct sink *sink, const char *method, struct slice params)
{
    (void)method;
    (void)params;
    act(CONTAINER_OF(sink, struct party, call.sink)->rig);
}

static void watch_notified(struct sink *sink, const char *method, struct slice params)
{
    (void)method;
    (void)params;
    act(CONTAINER_OF(sink, struct party, watch.sink)->rig);
}

static void asked(struct sink *sink, struct question *question)
{
    struct party *party = CONTAINER_OF(sink, struct party, call.sink);
    struct rig *rig = party->rig;
    rig->questions++;
    party->question = question;
    if (support_random(&rig->seed) % 4 > 0)
        reply(party);
    act(rig);
}

static void withdrawn(struct sink *sink, struct question *question)
{
    struct party *party = CONTAINER_OF(sink, struct party, call.sink);
    if (party->question == question)
        party->question = NULL;
    act(party->rig);
}

static void finished(struct call *call, const struct outcome *outcome)
{
    struct party *party = CONTAINER_OF(call, struct party, call);
    assert_true(outcome->result.data || outcome->error.message);
    if (call->caller.era == ERA_HANDSHAKE)
        assert_null(span_get(outcome->result, "inputRequests").data);
    party->rig->results += outcome->result.data != NULL;
    leave(party);
}

static void looked_up(struct lookup *lookup, const struct catalogue *catalogue,
                      const struct rpc_error *error)
{
    assert_true(!catalogue != !error);
    leave(CONTAINER_OF(lookup, struct party, lookup));
}

static void join(struct rig *rig, uint32_t choice)
{
    struct backends *backends = rig->runtime->backends;
    struct party *party = memory_new(sizeof(*party));
    struct caller caller = {
        .policy = policy_retain(rig->policy),
        .service = rig->policy->services,
        .principal = {.user_id = choice % 2 ? "1" : "2", .user_name = "user"},
        .era = choice % 3 ? ERA_HANDSHAKE : ERA_PER_REQUEST,
        .capabilities = SLICE("{\"elicitation\":{}}"),
    };
    party->rig = rig;
    party->doing = choice % 7 > WATCHING ? CALLING : choice % 7;
    party->call = (struct call){
        .caller = caller,
        .method = "tools/call",
        .params = SLICE("{\"name\":\"t\"}"),
        .meta = SLICE("{\"progressToken\":1}"),
        .log_level = LEVEL_DEBUG,
        .sink = {call_notified, asked, withdrawn},
        .finish = finished,
    };
    party->lookup = (struct lookup){
        .caller = &party->call.caller, .identity_only = choice % 5 == 0, .ready = looked_up};
    party->watch = (struct watch){
        .caller = caller,
        .changes = CHANGE_TOOLS,
        .log_level = LEVEL_DEBUG,
        .sink.notify = watch_notified,
    };
    list_append(&rig->parties, &party->link);
    if (party->doing == CALLING) {
        backends_call(backends, &party->call, NULL);
    } else if (party->doing == LOOKING) {
        backends_look_up(backends, &party->lookup);
    } else {
        backends_watch(backends, &party->watch);
        backends_subscribe(&party->watch, "a:b");
    }
}

static void act(struct rig *rig)
{
    if (rig->stopping || rig->depth > DEPTH_MAX)
        return;
    rig->depth++;
    uint32_t choice = support_random(&rig->seed) % 1000;
    struct link *link = choice % 2 ? rig->parties.first : rig->parties.last;
    if (choice < 2)
        configure_self(rig, choice == 0);
    else if (choice < 600 && rig->parties.count < SLOTS)
        join(rig, support_random(&rig->seed));
    else if (link && choice > 850)
        dismiss(CONTAINER_OF(link, struct party, link));
    else if (link)
        reply(CONTAINER_OF(link, struct party, link));
    rig->depth--;
}

static void step(uv_timer_t *timer)
{
    act(timer->data);
}

static void any_callback_may_cancel_submit_or_reconfigure(void **state)
{
    struct rig *rig = *state;
    uv_timer_t timer = {.data = rig};
    rig->seed = 7;
    uv_timer_init(&rig->runtime->loop, &timer);
    uv_timer_start(&timer, step, 1, 1);
    for (unsigned era = 1; era <= 2; era++) {
        configure_self(rig, era == 2);
        while (rig->results < era * RESULTS_PER_ERA || rig->questions < era * QUESTIONS_PER_ERA)
            uv_run(&rig->runtime->loop, UV_RUN_ONCE);
    }
    uv_close((uv_handle_t *)&timer, NULL);
    uv_run(&rig->runtime->loop, UV_RUN_NOWAIT);

    rig->stopping = true;
    runtime_stop(rig->runtime);
    for (struct link *link; (link = list_shift(&rig->parties));) {
        struct party *party = CONTAINER_OF(link, struct party, link);
        assert_int_equal(party->doing, WATCHING);
        dismiss(party);
    }
}

static struct backend_health await_state(struct rig *rig, struct arena *arena,
                                         enum backend_state wanted)
{
    struct backend_health health;
    while (backends_health(rig->runtime->backends, arena, "s", &health) && health.state != wanted)
        uv_run(&rig->runtime->loop, UV_RUN_ONCE);
    assert_int_equal(health.state, wanted);
    return health;
}

static void health_tells_of_a_failure_with_the_end_of_stderr(void **state)
{
    struct rig *rig = *state;
    struct arena arena = {0};
    const char *script = "seq 5000 >&2; printf 'last \\033[1mone' >&2; exit 4";
    configure(rig, policy_running((const char *[]){"sh", "-c", script}, 3));
    assert_int_equal(await_state(rig, &arena, BACKEND_STARTING).starting, 1);

    struct backend_health health = await_state(rig, &arena, BACKEND_FAILING);
    assert_string_equal(health.last_error, "it exited with status 4");
    assert_int_equal(health.failures, 1);
    assert_int_equal(health.running + health.starting, 0);
    assert_in_range(strlen(health.recent_stderr), HEALTH_STDERR_BYTES - 8, HEALTH_STDERR_BYTES);
    assert_non_null(strstr(health.recent_stderr, "\n5000\nlast one\n"));
    assert_null(strchr(health.recent_stderr, '\033'));
    assert_false(backends_health(rig->runtime->backends, &arena, "other", &health));
    arena_free(&arena);
}

static void health_counts_running_children_and_restarts(void **state)
{
    struct rig *rig = *state;
    struct arena arena = {0};
    char *self = realpath("/proc/self/exe", NULL);
    const char *script = "mkdir \"$1/a\" || mkdir \"$1/b\" || exec \"$0\" handshake";
    struct policy *policy =
        policy_running((const char *[]){"sh", "-c", script, self, rig->directory}, 5);
    free(self);
    ((struct service *)policy->services)->backend.shared = true;
    configure(rig, policy);
    await_state(rig, &arena, BACKEND_FAILING);

    rig->depth = DEPTH_MAX + 1; /* no party acts on its own */
    join(rig, LOOKING);
    struct backend_health health = await_state(rig, &arena, BACKEND_RUNNING);
    assert_int_equal(health.running, 1);
    assert_int_equal(health.restarts, 1);
    assert_string_equal(health.last_error, "it exited with status 0");
    arena_free(&arena);
}

int main(int argc, char **argv)
{
    if (argc > 1 && text_equal(argv[1], KEEPER_COMMAND))
        return keeper_main(argc, argv);
    if (argc > 1)
        return serve(text_equal(argv[1], "per-request"));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(any_callback_may_cancel_submit_or_reconfigure, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(health_tells_of_a_failure_with_the_end_of_stderr, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(health_counts_running_children_and_restarts, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
