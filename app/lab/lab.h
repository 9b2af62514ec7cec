/*
 * The lab: the unchanged server on a throw-away database, inside a filter that records each
 * exchange and applies the faults of one scenario.
 *
 * Only the event loop changes the lab's state, so there is no lock. In return, the few database
 * writes that faults and controls make, such as a revocation, briefly block the loop.
 */
#pragma once

#include "app/lab/filter/redact.h"
#include "app/lab/fixtures.h"
#include "app/server/server.h"
#include "core/base/list.h"

struct lab_settings {
    enum profile profile;
    bool interactive;
    bool strict;
    bool exposed;
    struct strings redirect_uris;
};

/* What faults remember from one request to the next. Each run starts with a fresh one. */
struct scenario_state {
    const struct scenario *scenario;
    unsigned applied[FAULT_COUNT];
    enum issuer named_issuer;
    enum issuer authorizing_issuer; /* whose /authorize led to the pages now shown */
    bool token_has_worked;          /* a request has been served since the latest login */
    unsigned pending_retries;       /* requests refused with 401 that the client may yet repeat */
    char *rejected_client;
    char *kept_refresh_token;   /* the redacted form of the token that the client holds */
    char *hidden_refresh_token; /* its latest successor, which the client was not given */
};

struct lab {
    struct lab_settings settings;
    struct arena arena;
    struct clock clock;
    struct config_options options;
    struct server *server;
    const struct policy *policy;
    const struct policy *second_policy; /* the same, but for the issuer */
    const char *directory;
    const char *salt;
    const char *control_secret; /* NULL unless exposed */
    bool serves_notes_only;
    struct fixtures fixtures;
    struct keyring *provider_keyring;

    struct scenario_state state;
    struct transcript transcript;
    uint64_t serial;     /* of the transcript: it changes when that is emptied */
    uint64_t started_at; /* loop time of its first entry */
    struct list holds;
    char *last_form;  /* the latest that the live page sent */
    uint64_t version; /* grows with every change that the live page shows */
    struct runner *runner;
};

/* Makes a loaded configuration fit for the lab. False if the settings forbid what it asks for. */
bool lab_configure(struct lab *lab, struct config *config, struct error *error);

/* Takes over the policy's reference, also on failure. server_run() comes next, then lab_close(). */
bool lab_open(struct lab *lab, struct config *config, const struct scenario *scenario,
              const struct log *log, struct error *error);

/* Removes the database. Also for a lab that did not open. */
void lab_close(struct lab *lab);

struct store *lab_store(const struct lab *lab);

/* Starts afresh: no grant, no transcript, the real time. Registered clients stay. */
bool lab_begin(struct lab *lab, const struct scenario *scenario);

/* Makes the scenario's faults strike as they would at its start. */
void lab_rearm_faults(struct lab *lab);

/* What the client is pointed at: the first service, or in PROFILE_OAUTH the issuer. */
const char *lab_client_url(const struct lab *lab);

/* The scenario's name, and the credentials that go with it. */
json_t *lab_context(const struct lab *lab, struct arena *arena);
