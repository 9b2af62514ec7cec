#include "app/lab/control/action.h"

#include "app/lab/run.h"
#include "core/base/json.h"
#include "store/oauth/mass_expiry.h"
#include "store/oauth/signing_keys.h"

#include <inttypes.h>

#define CLOCK_SECONDS_MAX (INT64_C(100) * 365 * 24 * 3600)

struct action_request {
    struct lab *lab;
    struct arena *arena;
    const char *name;
    const json_t *parameters;
};

static struct action_result refuse(const char *problem)
{
    return (struct action_result){400, problem};
}

static struct action_result result_of_write(bool written)
{
    return written ? (struct action_result){200, NULL}
                   : (struct action_result){503, "the lab cannot write to its database"};
}

/* Gives a control that has taken effect its row in the timeline. */
static struct action_result record(const struct action_request *request, bool written,
                                   const char *what_the_lab_did)
{
    struct arena *arena = &request->lab->transcript.arena;
    struct entry *entry = written ? run_add_entry(request->lab) : NULL;
    if (entry) {
        entry->step = STEP_CONTROL;
        entry->control = arena_string(arena, what_the_lab_did);
        entry->method = HTTP_POST;
        entry->path = arena_format(arena, "/lab/api/%s", request->name);
        entry->status = 200;
    }
    return result_of_write(written);
}

/* False unless the parameter is a whole number that is not negative. */
static bool read_number(const struct action_request *request, const char *name, int64_t *number)
{
    const json_t *value = json_object_get(request->parameters, name);
    *number = json_integer_value(value);
    return json_is_integer(value) ? *number >= 0
                                  : slice_to_integer(slice_of(json_string_value(value)), number);
}

static struct action_result set_scenario(const struct action_request *request)
{
    const char *name = json_member_text(request->parameters, "name");
    const char *problem = "name is missing";
    enum profile profile = request->lab->settings.profile;
    const struct scenario *scenario =
        name ? scenario_named(request->arena, profile, name, &problem) : NULL;
    return scenario ? result_of_write(lab_begin(request->lab, scenario)) : refuse(problem);
}

static struct action_result reset(const struct action_request *request)
{
    return result_of_write(lab_begin(request->lab, request->lab->state.scenario));
}

static struct action_result advance_clock(const struct action_request *request)
{
    struct clock *clock = &request->lab->clock;
    int64_t seconds;
    if (!read_number(request, "seconds", &seconds) ||
        seconds > CLOCK_SECONDS_MAX - clock->offset_ms / 1000)
        return refuse("seconds must be a whole number, and the clock goes at most 100 years ahead");
    clock->offset_ms += seconds * 1000;
    return record(
        request, true,
        arena_format(request->arena, "moved its clock %" PRId64 " seconds ahead", seconds));
}

static struct action_result expire_tokens(const struct action_request *request)
{
    return record(request, store_expire_access_tokens(lab_store(request->lab)) == STORE_OK,
                  "made every access token expire");
}

static struct action_result revoke_tokens(const struct action_request *request)
{
    return record(request, store_revoke_grants(lab_store(request->lab)) == STORE_OK,
                  "revoked every grant");
}

/* The old key stays published for as long as a token needs it. */
static struct action_result rotate_keys(const struct action_request *request)
{
    struct authz *authz = server_authz(request->lab->server);
    const char *old = keyring_public_keys(authz->keyring, request->arena).items[0].id;
    struct error error;
    if (store_retire_key(authz->store, old, clock_seconds(authz->clock)) != STORE_OK)
        return result_of_write(false);
    if (!keyring_rotate(authz->keyring, &error))
        return (struct action_result){503, arena_string(request->arena, error.message)};
    return record(request, true, "began to sign with a new key");
}

static struct action_result finish(const struct action_request *request)
{
    const char *output = json_member_text(request->parameters, "output");
    bool has_status = json_object_get(request->parameters, "status") != NULL;
    int64_t status = 0;
    if ((output || has_status) && !read_number(request, "status", &status))
        return refuse("status must be the client's exit status, and output needs one");
    if (request->lab->transcript.ending.known)
        return (struct action_result){409, "this run has finished, and no other has begun"};
    run_end(request->lab, has_status ? ending_of_status(status) : (struct client_ending){0},
            slice_of(output));
    return result_of_write(true);
}

static const struct {
    const char *name;
    struct action_result (*perform)(const struct action_request *request);
} actions[] = {
    {"scenario", set_scenario}, {"reset", reset},          {"clock", advance_clock},
    {"expire", expire_tokens},  {"revoke", revoke_tokens}, {"rotate-keys", rotate_keys},
    {"finish", finish},
};

struct action_result action_perform(struct lab *lab, struct arena *arena, const char *name,
                                    const json_t *parameters)
{
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (!text_equal(name, actions[i].name))
            continue;
        lab->version++;
        return actions[i].perform(&(struct action_request){lab, arena, name, parameters});
    }
    return (struct action_result){
        404, "the actions are scenario, reset, clock, expire, revoke, rotate-keys and finish"};
}
