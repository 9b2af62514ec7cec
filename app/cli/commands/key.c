/* postern key list | rotate */
#include "app/cli/command.h"
#include "app/server/keys.h"
#include "core/base/memory.h"
#include "store/oauth/signing_keys.h"

#include <stdio.h>

/* The old key may be signing a token right now that the store has not recorded yet. */
#define OVERLAP_SECONDS_MIN 300

static enum exit_status with_keyring(struct invocation *invocation,
                                     enum exit_status (*action)(struct invocation *,
                                                                struct keyring *))
{
    struct error error;
    struct store *store = invocation->store;
    const char *directory = command_data_directory(invocation);
    struct sealer *sealer = NULL;
    if (store_is_remote(store) && !(sealer = sealer_reopen(directory, &error)))
        return command_fail(EXIT_FAILED, "%s", error.message);
    struct keyring *keyring =
        keys_open_keyring(store, sealer, directory, &invocation->clock, &invocation->log, &error);
    enum exit_status status =
        keyring ? action(invocation, keyring) : command_fail(EXIT_FAILED, "%s", error.message);
    keyring_close(keyring);
    sealer_close(sealer);
    return status;
}

static enum exit_status list_keys(struct invocation *invocation, struct keyring *keyring)
{
    static const struct column columns[] = {
        {"kid", false}, {"state", false}, {"created_at", true}, {"published_until", true}};
    struct public_keys keys = keyring_public_keys(keyring, &invocation->arena);
    json_t *rows = arena_json(&invocation->arena, json_array());
    for (size_t i = 0; i < keys.count; i++) {
        int64_t until;
        enum store_result result =
            store_key_needed_until(invocation->store, keys.items[i].id, &until);
        if (result != STORE_OK)
            return command_store_failed(result);
        const char *state = until > clock_seconds(&invocation->clock) ? "published" : "retired";
        json_array_append_new(rows,
                              json_pack("{ss ss sI so?}", "kid", keys.items[i].id, "state",
                                        i == 0 ? "signing" : state, "created_at",
                                        (json_int_t)keys.items[i].created_at, "published_until",
                                        i > 0 && until ? json_integer(until) : NULL));
    }
    command_print_list(invocation, rows, columns, COUNT_OF(columns));
    return EXIT_DONE;
}

static enum exit_status run_list(struct invocation *invocation)
{
    return with_keyring(invocation, list_keys);
}

const struct command command_key_list = {
    .name = "key list",
    .summary = "List the keys that sign access tokens",
    .examples = "postern key list\n",
    .flags = json_flag,
    .uses_store = true,
    .run = run_list,
};

/* Removes the key if no live token needs it, or with --now together with those tokens. */
static enum exit_status remove_unneeded_key(struct invocation *invocation, struct keyring *keyring,
                                            const struct public_key *key)
{
    int64_t until = 0;
    enum store_result result = flag_is_set(invocation, "now")
                                   ? store_drop_key(invocation->store, key->id)
                                   : store_key_needed_until(invocation->store, key->id, &until);
    if (result != STORE_OK)
        return command_store_failed(result);
    struct error error;
    if (until <= clock_seconds(&invocation->clock) && !keyring_remove(keyring, key, &error))
        return command_fail(EXIT_FAILED, "%s", error.message);
    return EXIT_DONE;
}

/* In this order, a failure at any step leaves a key that signs, and every needed key published. */
static enum exit_status rotate_key(struct invocation *invocation, struct keyring *keyring)
{
    struct public_keys keys = keyring_public_keys(keyring, &invocation->arena);
    enum store_result result =
        store_retire_key(invocation->store, keys.items[0].id,
                         clock_seconds(&invocation->clock) + OVERLAP_SECONDS_MIN);
    if (result != STORE_OK)
        return command_store_failed(result);
    struct error error;
    if (!keyring_rotate(keyring, &error))
        return command_fail(EXIT_FAILED, "%s", error.message);
    for (size_t i = 0; i < keys.count; i++) {
        enum exit_status status = remove_unneeded_key(invocation, keyring, &keys.items[i]);
        if (status != EXIT_DONE)
            return status;
    }
    printf("%s\n", keyring_public_keys(keyring, &invocation->arena).items[0].id);
    return EXIT_DONE;
}

static enum exit_status run_rotate(struct invocation *invocation)
{
    return with_keyring(invocation, rotate_key);
}

const struct command command_key_rotate = {
    .name = "key rotate",
    .summary =
        "Sign with a new key, and print its id; the old one verifies until its tokens expire",
    .examples = "postern key rotate\n",
    .flags =
        (const struct flag[]){
            {.name = "now", .help = "drop the old keys and their access tokens at once"}, {0}},
    .uses_store = true,
    .run = run_rotate,
};
