/* A scenario is a few faults, and the rules that a client's answer to them is judged by. */
#pragma once

#include "app/lab/rules/rule.h"

/* What the client is given in advance. */
enum credentials {
    CREDENTIALS_NONE,
    CREDENTIALS_PREREGISTERED,
    CREDENTIALS_DOCUMENT, /* the URL of a Client ID Metadata Document */
    CREDENTIALS_MACHINE,
    CREDENTIALS_SIGNER,
    CREDENTIALS_DEVICE,
    CREDENTIALS_WORKLOAD,
    CREDENTIALS_ENTERPRISE,
    CREDENTIALS_COUNT,
};

/* Something that a correct client need not support. */
struct feature {
    const char *unused; /* the verdict's detail: "the client did not use ..., which is optional" */
    bool (*is_used)(const struct transcript *transcript);
};

#define SCENARIO_FAULTS_MAX 8

struct scenario {
    const char *name;
    const char *id; /* of the requirement, as the MCP Python SDK's interaction suite names it */
    const char *lab_does;
    const char *client_must;
    const char *rules; /* names, besides those that every scenario checks */
    enum fault faults[SCENARIO_FAULTS_MAX];
    enum credentials credentials;
    bool second_issuer; /* resource metadata names it from the start */
    const char *method; /* of client authentication, for the faults that allow one alone */
    /* For a client that does not use it, every rule is "not exercised", and nothing is amiss. */
    const struct feature *optional;
    /* A scenario whose run shows what a verdict here rests on. A command is run there first. */
    const char *control;
};

/* Each file of scenarios/ has one such table, which ends with a NULL name. */
extern const struct scenario scenarios_core[];
extern const struct scenario scenarios_dpop[];
extern const struct scenario scenarios_grants[];

/* Those that have a rule for the profile, and then NULL. The first, "correct", has no fault. */
const struct scenario **scenario_list(struct arena *arena, enum profile profile);

/* NULL if the profile has none, and `problem` then says so. */
const struct scenario *scenario_named(struct arena *arena, enum profile profile, const char *name,
                                      const char **problem);

/* Its own rules that apply in the profile, and then NULL. */
const struct rule **scenario_rules(struct arena *arena, const struct scenario *scenario,
                                   enum profile profile);

bool scenario_has_fault(const struct scenario *scenario, enum fault fault);

/* Whether it is about an optional feature that the client has not used in the latest run. */
bool scenario_is_declined(const struct scenario *scenario, const struct transcript *transcript);
