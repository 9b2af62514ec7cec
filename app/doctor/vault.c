/* Whether the vault's key opens what users have stored. No value is shown, or given to a backend.
 */
#include "app/doctor/doctor.h"
#include "store/vault/values.h"

#include <sys/stat.h>

#define CHECK "vault"

struct tally {
    size_t usable;
    size_t outdated; /* for another command or upstream */
    size_t damaged;
};

static struct tally count_values(struct doctor *doctor, const struct vault *vault,
                                 const struct connection_entry *entry, const char *service,
                                 const char *destination)
{
    struct tally tally = {0};
    for (; entry; entry = entry->next) {
        struct connection connection = {entry->user_id, service, destination};
        struct connection_value value = {.name = entry->name};
        if (!text_equal(entry->service, service))
            continue;
        if (!text_equal(entry->destination, destination))
            tally.outdated++;
        else if (store_connection_read(vault, doctor->arena, &connection, &value) == STORE_OK)
            tally.usable++;
        else
            tally.damaged++;
    }
    return tally;
}

static void report(struct doctor *doctor, const char *service, struct tally tally)
{
    struct arena *arena = doctor->arena;
    const char *cure =
        arena_format(arena, "their users connect again at " CONNECT_PATH "%s", service);
    verdict_pass(CHECK,
                 arena_format(arena, "%s: stored values that open: %zu", service, tally.usable));
    if (tally.outdated)
        verdict_warn(&doctor->verdicts, CHECK,
                     arena_format(arena, "%s: values for an earlier command or upstream: %zu",
                                  service, tally.outdated),
                     cure);
    if (tally.damaged)
        verdict_fail(
            &doctor->verdicts, CHECK,
            arena_format(arena, "%s: values that are damaged: %zu", service, tally.damaged), cure);
}

static const char *destination_at(const struct doctor *doctor, const struct policy *policy,
                                  size_t i)
{
    return policy ? policy->services[i].backend.connection.destination
                  : doctor->served.items[i].destination;
}

void doctor_check_vault(struct doctor *doctor, struct store *store, const char *directory,
                        const struct policy *policy)
{
    struct arena *arena = doctor->arena;
    size_t count = policy ? policy->service_count : doctor->served.count;
    const char *key_file = policy ? policy->vault_key_file : doctor->served.vault_key_file;
    key_file = key_file ? key_file : vault_default_key_file(arena, directory);
    bool is_needed = false;
    for (size_t i = 0; i < count; i++)
        is_needed |= destination_at(doctor, policy, i) != NULL;
    struct connection_entry *entries = NULL;
    struct stat status;
    bool exists = stat(key_file, &status) == 0;
    /* With nothing stored, opening the vault would make its key, perhaps as another account. */
    if (!is_needed ||
        store_list_connections(store, arena, &(struct connection_filter){0}, &entries) !=
            STORE_OK ||
        (!entries && !exists))
        return;

    struct error error;
    const struct vault *vault = vault_open(store, arena, key_file, &error);
    if (!vault) {
        verdict_fail(&doctor->verdicts, CHECK, error.message,
                     "a backup holds the key, unless \"vaultKeyFile\" keeps it elsewhere");
        return;
    }
    if (exists && status.st_mode & S_IROTH)
        verdict_warn(&doctor->verdicts, CHECK,
                     arena_format(arena, "every account may read %s", key_file), "chmod 600 it");
    for (size_t i = 0; i < count; i++) {
        const char *name = policy ? policy->services[i].name : doctor->served.items[i].name;
        const char *destination = destination_at(doctor, policy, i);
        if (destination)
            report(doctor, name, count_values(doctor, vault, entries, name, destination));
    }
}
