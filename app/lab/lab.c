#include "app/lab/lab.h"

#include "app/lab/control/routes.h"
#include "app/lab/filter/filter.h"
#include "app/lab/filter/hold.h"
#include "app/lab/filter/issuers.h"
#include "app/lab/provider.h"
#include "app/lab/runner.h"
#include "core/base/folder.h"
#include "core/crypto/random.h"
#include "store/oauth/mass_expiry.h"

#include <stdio.h>
#include <stdlib.h>

/* Anyone can log in to an exposed lab, so its limits are lower than those of `serve`. */
#define EXPOSED_MESSAGE_BYTES (INT64_C(2) * 1024 * 1024)
#define EXPOSED_CONNECTIONS 256
#define EXPOSED_NOTES 100

static bool check_services(struct lab *lab, const struct policy *policy, struct error *error)
{
    lab->serves_notes_only = true;
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service *service = &policy->services[i];
        lab->serves_notes_only &= service->backend.kind == BACKEND_NOTES;
        if (lab->settings.exposed && !lab->serves_notes_only)
            return error_set(error,
                             "an exposed lab lets anyone in, so it serves only the built-in "
                             "notes, and not \"%s\"",
                             service->name);
    }
    return policy->services[0].path || error_set(error, "the lab needs a service that it hosts");
}

bool lab_configure(struct lab *lab, struct config *config, struct error *error)
{
    /* The file's public URL, TLS, allow lists, DPoP and single sign-on are for the real server. */
    struct policy *policy = config->policy;
    if (!lab->options.public_url)
        config->public_url = NULL;
    if (!lab->options.tls_key)
        config->tls_certificate = config->tls_key = NULL;
    for (size_t i = 0; i < policy->service_count; i++) {
        config->services[i].restricted = false;
        config->services[i].require_dpop = false;
    }
    policy->dpop_nonce = false;

    /* Scenarios turn these features off, so they must start out on. */
    policy->iss_parameter = true;
    policy->registration.mode = REGISTRATION_OPEN;
    policy->cimd.enabled = true;
    policy->device_grant_for_all = true;
    if (lab->settings.exposed) {
        policy->limits.message_bytes = EXPOSED_MESSAGE_BYTES;
        policy->limits.connections = EXPOSED_CONNECTIONS;
        policy->limits.notes_per_user = EXPOSED_NOTES;
    }
    if (!check_services(lab, policy, error))
        return false;
    provider_configure(lab, policy);
    return fixtures_prepare(&lab->fixtures, &lab->arena, policy, lab->settings.redirect_uris,
                            error);
}

static void stop(void *context)
{
    struct lab *lab = context;
    hold_end_all(lab);
    if (lab->runner)
        runner_stop(lab->runner);
}

bool lab_open(struct lab *lab, struct config *config, const struct scenario *scenario,
              const struct log *log, struct error *error)
{
    struct arena *arena = &lab->arena;
    lab->transcript.profile = lab->settings.profile;
    lab->clock.moves_alone = true;
    /* A page left open from an earlier lab must not take this one's version for its own. */
    lab->version = uv_hrtime();
    lab->salt = random_secret(arena, "");
    lab->control_secret = lab->settings.exposed ? random_secret(arena, "postern_lab_") : NULL;
    lab->fixtures.user = (struct user){.name = FIXTURE_USER, .admin = !lab->serves_notes_only};
    if (lab->settings.interactive || !lab->serves_notes_only)
        lab->fixtures.password = random_id(arena, "");
    lab->directory = folder_create_temporary(arena, "postern-lab-", error);
    lab->options.data_directory = lab->directory;
    if (!lab->directory || !provider_open(lab, log, error)) {
        policy_release(config->policy);
        return false;
    }
    config->database = NULL; /* the lab's data is its own, and goes with its directory */
    struct server_extension extension = {filter_of_lab(lab), control_routes(lab), stop};
    if (!(lab->server = server_open(&lab->options, config, &extension, &lab->clock, log, error)))
        return false;
    lab->policy = server_config(lab->server)->policy;
    lab->second_policy = issuers_second_policy(arena, lab->policy);
    if (fixtures_store(&lab->fixtures, arena, lab_store(lab), lab->policy, error) &&
        (lab_begin(lab, scenario) || error_set(error, "cannot write to the database")))
        return true;
    uv_stop(server_loop(lab->server));
    server_run(lab->server);
    return false;
}

static void free_scenario_state(struct lab *lab)
{
    free(lab->state.rejected_client);
    free(lab->state.kept_refresh_token);
    free(lab->state.hidden_refresh_token);
}

void lab_close(struct lab *lab)
{
    free_scenario_state(lab);
    transcript_clear(&lab->transcript);
    free(lab->last_form);
    keyring_close(lab->provider_keyring);
    if (lab->directory)
        folder_remove(lab->directory);
    arena_free(&lab->arena);
}

struct store *lab_store(const struct lab *lab)
{
    return server_authz(lab->server)->store;
}

void lab_rearm_faults(struct lab *lab)
{
    const struct scenario *scenario = lab->state.scenario;
    free_scenario_state(lab);
    lab->state = (struct scenario_state){
        .scenario = scenario,
        .named_issuer = scenario->second_issuer ? ISSUER_SECOND : ISSUER_FIRST,
    };
}

bool lab_begin(struct lab *lab, const struct scenario *scenario)
{
    lab->state.scenario = scenario;
    lab_rearm_faults(lab);
    transcript_clear(&lab->transcript);
    lab->serial = ++lab->version;
    lab->clock.offset_ms = 0;
    provider_renew_credentials(lab);
    return store_revoke_grants(lab_store(lab)) == STORE_OK;
}

const char *lab_client_url(const struct lab *lab)
{
    return lab->settings.profile == PROFILE_OAUTH ? lab->policy->issuer
                                                  : lab->policy->services[0].url;
}

json_t *lab_context(const struct lab *lab, struct arena *arena)
{
    const struct scenario *scenario = lab->state.scenario;
    json_t *const *credentials = lab->fixtures.credentials;
    json_t *context = arena_json(arena, json_pack("{ss}", "scenario", scenario->name));
    json_object_update(context, credentials[scenario->credentials]);
    /* Few plain OAuth clients can register, so they get a client wherever that is not the test. */
    if (lab->settings.profile == PROFILE_OAUTH && !scenario->credentials &&
        !scenario_has_fault(scenario, FAULT_SERVER_NO_CIMD))
        json_object_set(context, "preregistered_client", credentials[CREDENTIALS_PREREGISTERED]);
    return context;
}
