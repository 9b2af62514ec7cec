/* Any replica may get any request, so each difference among them shows as an intermittent fault. */
#include "app/doctor/doctor.h"
#include "store/replicas/roster.h"

#include <stdlib.h>

#define CLOCK_TOLERANCE_SECONDS 5

typedef const char *replica_property(struct arena *arena, const struct replica *replica);

static const char *version_of(struct arena *arena, const struct replica *replica)
{
    (void)arena;
    return replica->version;
}

static const char *configuration_of(struct arena *arena, const struct replica *replica)
{
    const unsigned char *bytes = replica->configuration.bytes;
    return arena_format(arena, "%02x%02x%02x%02x", bytes[0], bytes[1], bytes[2], bytes[3]);
}

static void check_agreement(struct doctor *doctor, const struct roster *roster, const char *plural,
                            replica_property *property, const char *cure)
{
    struct arena *arena = doctor->arena;
    const char **each = arena_array(arena, roster->count, sizeof *each);
    size_t count = 0;
    bool agree = true;
    for (const struct replica *replica = roster->replicas; replica; replica = replica->next) {
        const char *value = property(arena, replica);
        agree &= text_equal(value, property(arena, roster->replicas));
        each[count++] = arena_format(arena, "%s has %s", replica->name, value);
    }
    if (!agree)
        verdict_warn(&doctor->verdicts, "replicas",
                     arena_format(arena, "the replicas have different %s: %s", plural,
                                  strings_join(arena, (struct strings){each, count}, ", ")),
                     cure);
}

static void check_clock(struct doctor *doctor, const struct replica *replica)
{
    long long offset = replica->clock_offset;
    if (llabs(offset) > CLOCK_TOLERANCE_SECONDS)
        verdict_warn(&doctor->verdicts, "replicas",
                     arena_format(doctor->arena, "the clock of %s is %lld s %s the database's",
                                  replica->name, llabs(offset), offset > 0 ? "ahead of" : "behind"),
                     "keep every machine's clock right, with NTP");
}

void doctor_check_replicas(struct doctor *doctor, struct store *store)
{
    struct roster roster;
    if (!store_is_remote(store) || store_read_roster(store, doctor->arena, &roster) != STORE_OK)
        return;
    verdict_pass("database", roster.database);
    size_t warnings = doctor->verdicts.warnings;
    check_agreement(doctor, &roster, "versions", version_of,
                    "finish the upgrade: install the same version on each, and restart it");
    check_agreement(doctor, &roster, "configurations", configuration_of,
                    "give each the same file, flags and variables, and run postern reload there");
    for (const struct replica *replica = roster.replicas; replica; replica = replica->next)
        check_clock(doctor, replica);
    if (roster.replicas && doctor->verdicts.warnings == warnings)
        verdict_pass("replicas",
                     arena_format(doctor->arena, "%zu running, on postern %s and one configuration",
                                  roster.count, roster.replicas->version));
}
