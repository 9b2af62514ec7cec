#include "mcp/backend/channel/bearer.h"

#include "mcp/backend/channel/recovery.h"
#include "store/vault/upstream_logins.h"
#include "upstream/access.h"
#include "upstream/challenge.h"

#include <stdlib.h>

#define ASK_AGAIN_MS 100

struct bearer {
    struct upstream *upstream; /* NULL once closed */
    _Atomic bool is_closed;    /* for a job that has yet to start */
    const struct mcp_environment *environment;
    const struct policy *policy; /* retained, for `service` */
    const struct policy *const *policy_in_force;
    const struct service *service;
    struct arena arena;
    const char *user_id;
    const char *user_name;

    struct arena held_arena;
    struct upstream_access held; /* has no token at first */
    bool is_refused;             /* the upstream answered the held token with 401 */

    uv_timer_t timer; /* while this or the job runs, the channel `is_authorizing` */
    struct job job;   /* while it runs, the worker owns this and the members below */
    const struct policy *job_policy;
    struct arena job_arena;
    struct access_request request;
    struct upstream_access access;
    struct hidden hidden;
};

static void ask(struct bearer *bearer, bool may_fetch);

struct bearer *bearer_new(struct upstream *upstream, const struct channel_options *options)
{
    if (!options->service->backend.connection.oauth.enabled || !options->principal ||
        !options->principal->user_id)
        return NULL;
    struct bearer *bearer = memory_new(sizeof *bearer);
    bearer->upstream = upstream;
    bearer->environment = options->environment;
    bearer->policy = policy_retain(options->policy);
    bearer->policy_in_force = options->policy_in_force;
    bearer->service = options->service;
    bearer->user_id = arena_string(&bearer->arena, options->principal->user_id);
    bearer->user_name = arena_string(&bearer->arena, options->principal->user_name);
    uv_timer_init(options->environment->loop, &bearer->timer);
    return bearer;
}

static void free_bearer(uv_handle_t *timer)
{
    struct bearer *bearer = CONTAINER_OF(timer, struct bearer, timer);
    policy_release(bearer->policy);
    arena_free(&bearer->job_arena);
    arena_free(&bearer->held_arena);
    arena_free(&bearer->arena);
    free(bearer);
}

/* A refresh that has begun runs to its end, or the rotated token would be lost. */
void bearer_close(struct bearer *bearer)
{
    if (!bearer)
        return;
    bearer->upstream = NULL;
    bearer->is_closed = true;
    if (!bearer->job_policy)
        uv_close((uv_handle_t *)&bearer->timer, free_bearer);
}

void bearer_authorize(const struct bearer *bearer, struct header_list *headers)
{
    if (bearer && bearer->held.token)
        header_list_add(headers, "Authorization",
                        arena_format(&headers->arena, "Bearer %s", bearer->held.token));
}

static void send_copy(struct stream *stream)
{
    const struct bearer *bearer = stream->upstream->bearer;
    struct transfer_request request = stream->kept;
    request.headers = header_list_copy(&stream->kept.headers);
    request.body = (struct buffer){0};
    request.cookies = stream->upstream->cookies; /* which may have changed while it waited */
    buffer_append(&request.body, buffer_slice(&stream->kept.body));
    bearer_authorize(bearer, &request.headers);
    stream->sent_token = digest_of(slice_of(bearer->held.token));
    stream_transfer(stream, request);
}

void bearer_send(struct stream *stream)
{
    struct bearer *bearer = stream->upstream->bearer;
    int64_t refresh_at_ms = bearer->held.refresh_at_ms;
    stream->awaits_token =
        !bearer->held.token || bearer->is_refused ||
        (refresh_at_ms && refresh_at_ms <= clock_milliseconds(bearer->environment->clock));
    if (!stream->awaits_token)
        send_copy(stream);
    else if (!stream->upstream->channel.is_authorizing)
        ask(bearer, false);
}

static void set_failure(struct stream *stream, enum login_trouble trouble, const char *reason)
{
    stream->login_failure = (struct delivery_failure){.status = stream->status, .login = trouble};
    stream->login_failure.why = arena_string(&stream->arena, reason);
}

/* MCP, Step-Up Authorization Flow. A login cannot help if the token has all that is asked for. */
static void note_scope_challenge(struct stream *stream, const char *named)
{
    const struct bearer *bearer = stream->upstream->bearer;
    struct arena *arena = &stream->arena;
    const char *scope = scope_union(arena, named, NULL);
    struct connection connection = connection_of(bearer->user_id, bearer->service);
    if (!scope) {
        set_failure(stream, LOGIN_NEEDED, "your login there lacks a permission");
    } else if (strings_contain_all(strings_split(arena, bearer->held.scope),
                                   strings_split(arena, scope))) {
        set_failure(
            stream, LOGIN_FUTILE,
            arena_format(arena, "it demands the scope %.200s, which your login there has", scope));
    } else {
        store_want_upstream_scope(bearer->environment->store, &connection, scope);
        set_failure(stream, LOGIN_NEEDED,
                    arena_format(arena, "your login there lacks the scope %.200s", scope));
    }
}

bool bearer_takes_refusal(struct stream *stream)
{
    struct bearer *bearer = stream->upstream->bearer;
    struct challenge challenge = challenge_read(&stream->arena, stream->challenge);
    if (text_equal(challenge.error, "insufficient_scope")) {
        note_scope_challenge(stream, challenge.scope);
        return false;
    }
    if (stream->status != 401)
        return false;
    /* The login is kept, since an upstream that cannot check tokens just now says the same. */
    if (stream->was_refused) {
        set_failure(stream, LOGIN_NEEDED, "it refuses even a new token of your login");
        return false;
    }
    struct digest held = digest_of(slice_of(bearer->held.token));
    stream->was_refused = true;
    bearer->is_refused |= digest_equal(&held, &stream->sent_token);
    stream_forget_reply(stream);
    bearer_send(stream);
    return true;
}

static void find_token(struct job *job)
{
    struct bearer *bearer = CONTAINER_OF(job, struct bearer, job);
    const struct mcp_environment *environment = bearer->environment;
    if (bearer->is_closed)
        return;
    struct upstream_context context = {.arena = &bearer->job_arena, .clock = environment->clock};
    struct error error;
    context.policy = bearer->job_policy;
    context.service = bearer->service;
    struct arena vault_arena = {0};
    context.vault =
        vault_open(environment->store, &vault_arena, context.policy->vault_key_file, &error);
    bearer->access = (struct upstream_access){.problem = VAULT_PROBLEM_FOR_USERS};
    if (context.vault)
        bearer->access = upstream_access(&context, &bearer->request);
    const char **token = arena_new(context.arena, sizeof *token);
    *token = bearer->access.token;
    bearer->hidden = hidden_new(context.arena, (struct strings){token, *token != NULL});
    if (!context.vault || context.no_route)
        log_warning(environment->log, "%s: a login cannot be refreshed: %s", bearer->service->name,
                    context.vault ? context.no_route : error.message);
    arena_free(&vault_arena);
}

static struct stream *first_awaiting_token(const struct bearer *bearer)
{
    for (struct link *link = bearer->upstream ? bearer->upstream->streams.first : NULL; link;
         link = link->next)
        if (stream_of(link)->awaits_token)
            return stream_of(link);
    return NULL;
}

static void hold_token(struct bearer *bearer)
{
    arena_free(&bearer->held_arena);
    bearer->held = bearer->access;
    bearer->upstream->channel.token = bearer->hidden;
    bearer->held_arena = bearer->job_arena;
    bearer->job_arena = (struct arena){0};
}

/* A failure may close the channel, or start more requests, which then share this answer. */
static void answer_waiting(struct bearer *bearer)
{
    static const enum login_trouble troubles[] = {
        [ACCESS_FAILED] = LOGIN_STALE,
        [ACCESS_NEEDS_LOGIN] = LOGIN_NEEDED,
        [ACCESS_ENDED] = LOGIN_ENDED,
    };
    const struct upstream_access *access = &bearer->access;
    bearer->is_refused = false;
    if (access->result == ACCESS_READY)
        hold_token(bearer);
    for (struct stream *stream; (stream = first_awaiting_token(bearer));) {
        stream->awaits_token = false;
        if (access->result == ACCESS_READY) {
            send_copy(stream);
            continue;
        }
        set_failure(stream, troubles[access->result], access->problem);
        stream->was_refused = false;
        stream->failures++;
        recovery_request_ended(stream, NULL);
    }
    if (bearer->upstream)
        bearer->upstream->channel.is_authorizing = false;
}

static void ask_again(uv_timer_t *timer)
{
    struct bearer *bearer = CONTAINER_OF(timer, struct bearer, timer);
    bearer->upstream->channel.is_authorizing = false;
    if (first_awaiting_token(bearer))
        ask(bearer, false);
}

static void end_job(struct bearer *bearer)
{
    policy_release(bearer->job_policy);
    bearer->job_policy = NULL;
}

static void token_found(struct job *job)
{
    struct bearer *bearer = CONTAINER_OF(job, struct bearer, job);
    const struct upstream_access *access = &bearer->access;
    /* The 401 may have come while the job ran. */
    bool is_stale = bearer->is_refused && !bearer->request.refused &&
                    text_equal(access->token, bearer->held.token);
    end_job(bearer);
    if (!bearer->upstream)
        uv_close((uv_handle_t *)&bearer->timer, free_bearer);
    else if (job->displaced || access->result == ACCESS_CLAIMED)
        uv_timer_start(&bearer->timer, ask_again, ASK_AGAIN_MS, 0);
    else if (access->result == ACCESS_NEEDS_FETCH || is_stale)
        ask(bearer, true);
    else
        answer_waiting(bearer);
}

/* Reading a good token never queues behind refreshes, and a service has only a share of those. */
static void ask(struct bearer *bearer, bool may_fetch)
{
    arena_free(&bearer->job_arena);
    bearer->access = (struct upstream_access){0};
    bearer->request = (struct access_request){bearer->user_id, bearer->user_name, NULL, may_fetch};
    if (bearer->is_refused)
        bearer->request.refused = arena_string(&bearer->job_arena, bearer->held.token);
    bearer->upstream->channel.is_authorizing = true;
    bearer->job_policy = policy_retain(*bearer->policy_in_force);
    bearer->job = (struct job){.work = find_token, .done = token_found};
    bearer->job.sender.name = may_fetch ? bearer->service->name : bearer->user_id;
    if (workers_submit(bearer->environment->workers, may_fetch ? LANE_UPSTREAM : LANE_READ,
                       &bearer->job))
        return;
    end_job(bearer);
    uv_timer_start(&bearer->timer, ask_again, ASK_AGAIN_MS, 0);
}
