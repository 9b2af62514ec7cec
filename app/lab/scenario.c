#include "app/lab/scenario.h"

#include "core/base/suggest.h"

static const struct scenario *const tables[] = {
    scenarios_core,
    scenarios_dpop,
    scenarios_grants,
};

const struct scenario **scenario_list(struct arena *arena, enum profile profile)
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct scenario *scenario = tables[i]; scenario->name; scenario++)
            count++;
    const struct scenario **list = arena_array(arena, count + 1, sizeof(const struct scenario *));
    count = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct scenario *scenario = tables[i]; scenario->name; scenario++)
            if (*scenario_rules(arena, scenario, profile))
                list[count++] = scenario;
    return list;
}

const struct scenario *scenario_named(struct arena *arena, enum profile profile, const char *name,
                                      const char **problem)
{
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct scenario *scenario = tables[i]; scenario->name; scenario++) {
            suggestion_consider(&suggestion, scenario->name);
            if (!text_equal(scenario->name, name))
                continue;
            if (*scenario_rules(arena, scenario, profile))
                return scenario;
            *problem = arena_format(
                arena, "\"%s\" is for MCP clients; see postern lab --profile oauth --list", name);
            return NULL;
        }
    }
    *problem =
        suggestion.nearest
            ? arena_format(arena, "unknown scenario \"%.60s\"; did you mean \"%s\"?", name,
                           suggestion.nearest)
            : arena_format(arena, "unknown scenario \"%.60s\"; see postern lab --list", name);
    return NULL;
}

const struct rule **scenario_rules(struct arena *arena, const struct scenario *scenario,
                                   enum profile profile)
{
    struct strings names = strings_split(arena, scenario->rules);
    const struct rule **rules = arena_array(arena, names.count + 1, sizeof(const struct rule *));
    for (size_t i = 0, count = 0; i < names.count; i++) {
        const struct rule *rule = rule_named(names.items[i]);
        if (rule_applies(rule, profile))
            rules[count++] = rule;
    }
    return rules;
}

bool scenario_has_fault(const struct scenario *scenario, enum fault fault)
{
    for (size_t i = 0; i < SCENARIO_FAULTS_MAX; i++)
        if (scenario->faults[i] == fault)
            return true;
    return false;
}

bool scenario_is_declined(const struct scenario *scenario, const struct transcript *transcript)
{
    return scenario->optional && !scenario->optional->is_used(transcript);
}
