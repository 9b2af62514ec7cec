/* postern backup | restore */
#include "store/backup/backup.h"
#include "app/cli/commands.h"
#include "app/server/restore.h"
#include "app/server/storage.h"

#include <stdio.h>
#include <unistd.h>

static enum exit_status back_up(struct invocation *invocation)
{
    const struct backup_source source = {.directory = command_data_directory(invocation),
                                         .database = invocation->database,
                                         .log = &invocation->log};
    struct error error;
    bool to_output = text_equal(invocation->operand, "-");
    if (to_output && isatty(STDOUT_FILENO))
        return command_fail(EXIT_USAGE,
                            "a backup is not written to a terminal; redirect the output");
    bool done = storage_exists(source.directory, source.database, &error) &&
                (to_output ? store_back_up_to(&source, STDOUT_FILENO, &error)
                           : store_back_up(&source, invocation->operand, &error));
    return done ? EXIT_DONE : command_fail(EXIT_FAILED, "%s", error.message);
}

const struct command command_backup = {
    .name = "backup",
    .operand = "FILE",
    .summary = "Write the database and the keys to a new file, or with - to standard output",
    .examples = "postern backup postern-$(date +%F).backup\n"
                "postern backup - | gzip > postern.backup.gz\n",
    .run = back_up,
};

static void report(const struct restoration *restoration)
{
    printf("Restored %s.\n", restoration->directory);
    if (restoration->database)
        puts("The data is in PostgreSQL. Copy that directory's key files to each replica.");
    if (restoration->set_aside)
        printf("What it held before is in %s.\n", restoration->set_aside);
    if (restoration->revoke_all)
        puts("Every token, code and sign-in was revoked.");
    else if (restoration->public_url)
        printf("Its tokens work when it is served at %s.\n", restoration->public_url);
    log_warning(restoration->log, "%s",
                restoration->revoke_all
                    ? "users, passwords and clients are as they were at the backup: later "
                      "removals and password changes are undone"
                    : "later revocations are undone: tokens, users, passwords and clients are as "
                      "they were at the backup. If in doubt, restore again with --revoke-all");
}

static enum exit_status restore(struct invocation *invocation)
{
    struct restoration restoration = {
        .file = invocation->operand,
        .directory = command_data_directory(invocation),
        .database = invocation->database,
        .revoke_all = flag_is_set(invocation, "revoke-all"),
        .clock = &invocation->clock,
        .log = &invocation->log,
    };
    struct error error;
    if (text_equal(restoration.file, "-") && isatty(STDIN_FILENO))
        return command_fail(EXIT_USAGE, "a backup is not read from a terminal; redirect the input");
    if (restore_backup(&restoration, &invocation->arena, &error)) {
        report(&restoration);
        return EXIT_DONE;
    }
    if (!restoration.may_have_changed && !restoration.set_aside)
        return command_fail(EXIT_FAILED, "nothing was restored: %s", error.message);
    if (restoration.set_aside)
        log_warning(restoration.log, "the old files are in %s", restoration.set_aside);
    return command_fail(EXIT_FAILED, "the restore is incomplete, so run it again: %s",
                        error.message);
}

const struct command command_restore = {
    .name = "restore",
    .operand = "FILE",
    .summary = "Replace the database and the keys with a backup; later revocations are undone",
    .examples = "postern restore postern.backup\n"
                "postern restore postern.backup --revoke-all\n"
                "postern restore postern.backup --database postgresql://db.example.com/postern\n"
                "gunzip < postern.backup.gz | postern restore -\n",
    .flags =
        (const struct flag[]){
            {.name = "revoke-all", .help = "revoke every token, so that all clients sign in again"},
            {0}},
    .run = restore,
};
