#include "app/lab/action.h"

#include "app/lab/report.h"
#include "core/base/json.h"
#include "store/oauth/mass_expiry.h"
#include "store/oauth/signing_keys.h"

#define CLOCK_SECONDS_MAX (INT64_C(100) * 365 * 24 * 3600)

struct order {
    struct lab *lab;
    struct arena *arena;
    const json_t *parameters;
};

static struct action_result refuse(const char *problem)
{
    return (struct action_result){400, problem};
}

static struct action_result done_if(bool written)
{
    return written ? (struct action_result){200, NULL}
                   : (struct action_result){503, "the lab cannot write to its database"};
}

/* False unless the parameter is a whole number that is not negative. */
static bool read_number(const struct order *order, const char *name, int64_t *number)
{
    const json_t *value = json_object_get(order->parameters, name);
    *number = json_integer_value(value);
    return json_is_integer(value) ? *number >= 0
                                  : slice_to_integer(slice_of(json_string_value(value)), number);
}

static struct action_result set_scenario(const struct order *order)
{
    const char *name = json_member_text(order->parameters, "name");
    const char *problem = "name is missing";
    const struct scenario *scenario = name ? scenario_named(order->arena, name, &problem) : NULL;
    return scenario ? done_if(lab_begin(order->lab, scenario)) : refuse(problem);
}

static struct action_result reset(const struct order *order)
{
    return done_if(lab_begin(order->lab, order->lab->trial.scenario));
}

static struct action_result advance_clock(const struct order *order)
{
    struct clock *clock = &order->lab->clock;
    int64_t seconds;
    if (!read_number(order, "seconds", &seconds) ||
        seconds > CLOCK_SECONDS_MAX - clock->offset_ms / 1000)
        return refuse("seconds must be a whole number, and the clock goes at most 100 years ahead");
    clock->offset_ms += seconds * 1000;
    return done_if(true);
}

static struct action_result expire_tokens(const struct order *order)
{
    return done_if(store_expire_access_tokens(lab_store(order->lab)) == STORE_OK);
}

static struct action_result revoke_tokens(const struct order *order)
{
    return done_if(store_revoke_grants(lab_store(order->lab)) == STORE_OK);
}

/* The old key stays published for as long as a token needs it. */
static struct action_result rotate_keys(const struct order *order)
{
    struct authz *authz = server_authz(order->lab->server);
    const char *old = keyring_public_keys(authz->keyring, order->arena).items[0].id;
    struct error error;
    if (store_retire_key(authz->store, old, clock_seconds(authz->clock)) != STORE_OK)
        return done_if(false);
    if (!keyring_rotate(authz->keyring, &error))
        return (struct action_result){503, arena_string(order->arena, error.message)};
    return done_if(true);
}

static struct action_result finish(const struct order *order)
{
    const char *output = json_member_text(order->parameters, "output");
    struct client_ending ending = {0};
    if ((output || json_object_get(order->parameters, "status")) &&
        !read_number(order, "status", &ending.status))
        return refuse("status must be the client's exit status, and output needs one");
    if (order->lab->transcript.ending.known)
        return (struct action_result){409, "this run has finished already; reset the lab first"};
    /* A form drops an empty field, so a status alone means that the client printed nothing. */
    bool is_told = json_object_get(order->parameters, "status") != NULL;
    lab_end(order->lab, ending, slice_of(output ? output : is_told ? "" : NULL));
    return done_if(true);
}

static const struct {
    const char *name;
    struct action_result (*perform)(const struct order *order);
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
        return actions[i].perform(&(struct order){lab, arena, parameters});
    }
    return (struct action_result){
        404, "the actions are scenario, reset, clock, expire, revoke, rotate-keys and finish"};
}
