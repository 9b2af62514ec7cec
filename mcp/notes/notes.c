/* Takes calls on the event loop, and hands those that need the database to a worker. */
#include "mcp/notes/notes.h"

#include "mcp/notes/methods.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct notes {
    const struct mcp_environment *environment;
    notes_changed *changed;
    void *context;
    struct catalogue catalogue;
    struct list tasks; /* on a worker, or waiting for one */
    struct arena arena;
};

/* A worker touches only `request`, `handler` and `write_queued_at`. */
struct task {
    struct notes_request request;
    notes_handler *handler;
    int64_t write_queued_at; /* 0 unless it writes */
    struct notes *notes;     /* NULL once freed */
    struct call *call;       /* NULL once cancelled */
    struct holding holding;  /* charges the copied params to the budget after a cancellation */
    struct job job;
    struct link link;
};

static enum lane reads(struct slice params)
{
    (void)params;
    return LANE_READ;
}

static const struct method {
    const char *name;
    notes_handler *handler;
    enum lane (*lane)(struct slice params); /* NULL: it never blocks */
} methods[] = {
    {"tools/call", notes_call_tool, notes_tool_lane},
    {"tools/list", notes_list_tools, NULL},
    {"resources/list", notes_list_resources, reads},
    {"resources/read", notes_read_resource, reads},
    {"resources/templates/list", notes_list_templates, NULL},
    {"prompts/list", notes_list_prompts, NULL},
    {"prompts/get", notes_get_prompt, reads},
    {"completion/complete", notes_complete, reads},
};

struct notes *notes_new(const struct mcp_environment *environment, notes_changed *changed,
                        void *context)
{
    struct notes *notes = memory_new(sizeof *notes);
    notes->environment = environment;
    notes->changed = changed;
    notes->context = context;
    notes->catalogue = (struct catalogue){
        .era = ERA_PER_REQUEST,
        .server_info = SLICE("{\"name\":\"postern-notes\",\"title\":\"Notes\","
                             "\"version\":\"" POSTERN_VERSION "\"}"),
        .capabilities = SLICE("{\"tools\":{},\"prompts\":{},\"completions\":{},"
                              "\"resources\":{\"subscribe\":true,\"listChanged\":true}}"),
        .instructions = SLICE("\"The user's private notebook, shared by all of their AI clients. "
                              "Search it for what they may have saved before, and write down what "
                              "they ask you to remember.\""),
    };
    notes->catalogue.tools = notes_describe_tools(&notes->arena, &notes->catalogue.tool_count);
    return notes;
}

void notes_free(struct notes *notes)
{
    for (struct link *link; (link = list_shift(&notes->tasks));) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        assert(!task->call);
        task->notes = NULL;
    }
    arena_free(&notes->arena);
    free(notes);
}

const struct catalogue *notes_catalogue(const struct notes *notes)
{
    return &notes->catalogue;
}

/* A capability that names no mode means form, as it did before there were modes. */
static bool declares_forms(struct slice capabilities)
{
    struct slice elicitation = span_get(capabilities, "elicitation");
    return span_type(elicitation) == SPAN_OBJECT &&
           (span_get(elicitation, "form").data || !span_get(elicitation, "url").data);
}

static struct task *task_new(struct notes *notes, struct call *call, notes_handler *handler)
{
    const struct caller *caller = &call->caller;
    struct task *task = memory_new(sizeof *task);
    task->notes = notes;
    task->call = call;
    task->handler = handler;
    task->request = (struct notes_request){
        .store = notes->environment->store,
        .sealer = notes->environment->sealer,
        .now = clock_seconds(notes->environment->clock),
        .notes_max = caller->policy->limits.notes_per_user,
        .bytes_max = caller->policy->limits.note_bytes,
        .principal = caller->principal,
        .scope = caller->scope,
        .can_ask = declares_forms(caller->capabilities),
        .params = call->params,
    };
    call->backend_state = task;
    return task;
}

/* Copies what the request borrows from the call, since a worker may use it after a cancellation. */
static void copy_borrowed(struct notes_request *request)
{
    request->principal = principal_copy(&request->arena, &request->principal);
    request->scope = arena_string(&request->arena, request->scope);
    request->params = arena_slice(&request->arena, request->params);
}

static void work(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    if (atomic_load(&task->request.cancelled))
        return;
    write_object(&task->request.result, NULL);
    /* A user's writes run one at a time, and would each wait out a lock in turn. */
    if (task->write_queued_at && store_is_locked_out(task->request.store, task->write_queued_at))
        notes_tool_error(&task->request, notes_unavailable);
    else
        task->handler(&task->request);
    write_object_end(&task->request.result);
}

/* A change is announced even if its call was cancelled meanwhile, since it did happen. */
static void done(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    struct notes_request *request = &task->request;
    list_remove(&task->link);
    if (task->notes && request->changed_uri)
        task->notes->changed(task->notes->context, request->principal.user_id, request->changed_uri,
                             request->changed_list);
    if (job->displaced)
        notes_refuse(request, RPC_INTERNAL_ERROR, notes_unavailable);
    if (task->call) {
        struct outcome outcome = {.error = request->error};
        if (!request->error.message)
            outcome.result = buffer_slice(&request->result);
        task->call->backend_state = NULL;
        task->call->finish(task->call, &outcome);
    }
    holding_set(&task->holding, 0);
    buffer_free(&request->result);
    arena_free(&request->arena);
    free(task);
}

static void submit(struct notes *notes, struct task *task, enum lane lane)
{
    struct notes_request *request = &task->request;
    copy_borrowed(request);
    task->write_queued_at = lane == LANE_SERVICE ? clock_monotonic_ms() : 0;
    task->job = (struct job){
        .work = work,
        .done = done,
        .sender.name = principal_subject(&request->arena, &request->principal),
    };
    list_append(&notes->tasks, &task->link);
    if (workers_submit(notes->environment->workers, lane, &task->job))
        return;
    notes_refuse(&task->request, RPC_INTERNAL_ERROR, notes_unavailable);
    done(&task->job);
}

bool notes_only_reads(const struct call *call)
{
    return !text_equal(call->method, "tools/call") || notes_tool_lane(call->params) != LANE_SERVICE;
}

void notes_call(struct notes *notes, struct call *call)
{
    const struct method *method = methods;
    while (method < methods + COUNT_OF(methods) && strcmp(method->name, call->method) != 0)
        method++;
    if (method == methods + COUNT_OF(methods)) {
        call->finish(call, &(struct outcome){.error = {.code = RPC_METHOD_NOT_FOUND,
                                                       .message = "Method not found"}});
        return;
    }
    struct task *task = task_new(notes, call, method->handler);
    enum lane lane = method->lane ? method->lane(call->params) : LANE_LOOP;
    if (lane != LANE_LOOP) {
        submit(notes, task, lane);
        return;
    }
    work(&task->job);
    done(&task->job);
}

void notes_cancel(struct notes *notes, struct call *call)
{
    struct task *task = call->backend_state;
    if (!task)
        return;
    atomic_store(&task->request.cancelled, true);
    task->holding.share = budget_share(notes->environment->budget, &call->caller.principal);
    holding_set(&task->holding, call->params.length);
    task->call = NULL;
    call->backend_state = NULL;
}
