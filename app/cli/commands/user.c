/* postern user ... */
#include "app/cli/commands.h"
#include "app/cli/password_prompt.h"
#include "app/console/password_links.h"
#include "core/base/memory.h"
#include "core/policy/groups.h"
#include "mcp/backend/sandbox/homes.h"
#include "store/accounts/invitations.h"
#include "store/accounts/resets.h"
#include "store/accounts/user_admin.h"

#include <stdio.h>

static enum exit_status report(const struct invocation *invocation, enum store_result result)
{
    if (result == STORE_NOT_FOUND)
        return command_fail(EXIT_FAILED, "there is no user \"%s\"; see `postern user list`",
                            invocation->operand);
    if (result == STORE_CONFLICT)
        return command_fail(EXIT_FAILED, "the name \"%s\" is taken, or was: names are never reused",
                            invocation->operand);
    return result == STORE_OK ? EXIT_DONE : command_store_failed(result);
}

static enum exit_status read_groups(struct invocation *invocation, const char *flag,
                                    struct strings *groups)
{
    struct arena *arena = &invocation->arena;
    const char *problem =
        group_names_parse(arena, strings_join(arena, flag_values(invocation, flag), " "), groups);
    return problem ? command_fail(EXIT_USAGE, "%s", problem) : EXIT_DONE;
}

static enum exit_status read_new_user(struct invocation *invocation, struct user *user)
{
    *user = (struct user){.name = invocation->operand, .admin = flag_is_set(invocation, "admin")};
    const char *problem = principal_name_problem(user->name);
    if (problem)
        return command_fail(EXIT_USAGE, "\"%s\" cannot be a user's name: %s", user->name, problem);
    return read_groups(invocation, "group", &user->groups);
}

static enum exit_status add(struct invocation *invocation)
{
    struct user user;
    enum exit_status status = read_new_user(invocation, &user);
    if (status == EXIT_DONE)
        status = password_prompt(invocation, &user.password_hash);
    if (status != EXIT_DONE)
        return status;
    return report(invocation, store_add_user(invocation->store, &invocation->arena, &user));
}

#define ADMIN_HELP "may administer, and use services that have no allow list"
#define GROUP_HELP "a group to be in, which allow lists name as @G"
#define STDIN_HELP "read the password from standard input"

const struct command command_user_add = {
    .name = "user add",
    .operand = "NAME",
    .summary = "Create an account",
    .examples = "postern user add alice --admin\n"
                "postern user add bob --group staff --password-stdin < password.txt\n",
    .flags =
        (const struct flag[]){
            {.name = "admin", .help = ADMIN_HELP},
            {.name = "group", .value = "G", .help = GROUP_HELP, .repeatable = true},
            {.name = "password-stdin", .help = STDIN_HELP},
            {0},
        },
    .uses_store = true,
    .may_create_store = true,
    .run = add,
};

static enum exit_status find_public_url(struct invocation *invocation, const char **url)
{
    struct served_list served;
    enum store_result result = store_list_services(invocation->store, &invocation->arena, &served);
    if (result != STORE_OK)
        return command_store_failed(result);
    if (!served.public_url)
        return command_fail(EXIT_FAILED, "no public URL is known in %s; run postern serve there",
                            command_data_directory(invocation));
    *url = served.public_url;
    return EXIT_DONE;
}

static enum exit_status invite(struct invocation *invocation)
{
    struct arena *arena = &invocation->arena;
    struct user user;
    const char *url = NULL;
    enum exit_status status = read_new_user(invocation, &user);
    if (status != EXIT_DONE || (status = find_public_url(invocation, &url)) != EXIT_DONE)
        return status;
    const char *token = NULL;
    struct invitation invitation = {.name = user.name, .groups = user.groups, .admin = user.admin};
    enum store_result result = store_invite(invocation->store, arena, &invitation, &token);
    if (result == STORE_OK)
        puts(invitation_link(arena, url, token));
    return report(invocation, result);
}

const struct command command_user_invite = {
    .name = "user invite",
    .operand = "NAME",
    .summary = "Print a link, good once and for a week, that creates an account",
    .examples = "postern user invite carol --group staff\n",
    .flags =
        (const struct flag[]){
            {.name = "admin", .help = ADMIN_HELP},
            {.name = "group", .value = "G", .help = GROUP_HELP, .repeatable = true},
            {0},
        },
    .uses_store = true,
    .run = invite,
};

static json_t *describe(const struct user_entry *entry)
{
    const struct user *user = &entry->user;
    json_t *groups = json_array();
    for (size_t i = 0; i < user->groups.count; i++)
        json_array_append_new(groups, json_string(user->groups.items[i]));
    return json_pack("{ss ss sb sb so sb sI sI sI}", "id", user->id, "name", user->name, "admin",
                     user->admin, "disabled", user->disabled, "groups", groups, "has_password",
                     entry->has_password, "grants", (json_int_t)entry->grants, "created_at",
                     (json_int_t)user->created_at, "last_used_at", (json_int_t)entry->last_used_at);
}

static enum exit_status list(struct invocation *invocation)
{
    static const struct column columns[] = {
        {"name", false},   {"admin", false},     {"disabled", false},    {"groups", false},
        {"grants", false}, {"created_at", true}, {"last_used_at", true},
    };
    struct user_entry *entry = NULL;
    enum store_result result =
        store_list_users(invocation->store, &invocation->arena, &(struct user_filter){0}, &entry);
    if (result != STORE_OK)
        return command_store_failed(result);
    json_t *rows = arena_json(&invocation->arena, json_array());
    for (; entry; entry = entry->next)
        json_array_append_new(rows, describe(entry));
    command_print_list(invocation, rows, columns, COUNT_OF(columns));
    return EXIT_DONE;
}

const struct command command_user_list = {
    .name = "user list",
    .summary = "List the accounts",
    .examples = "postern user list --json\n",
    .flags = json_flag,
    .uses_store = true,
    .run = list,
};

static enum exit_status set_password(struct invocation *invocation)
{
    struct user user;
    enum store_result result =
        store_find_user(invocation->store, &invocation->arena, invocation->operand, &user);
    if (result != STORE_OK)
        return report(invocation, result);
    const char *hash = NULL;
    enum exit_status status = password_prompt(invocation, &hash);
    if (status != EXIT_DONE)
        return status;
    result = store_set_password(invocation->store, &user, hash, NULL);
    if (result == STORE_NOT_FOUND)
        return command_fail(EXIT_FAILED, "the account changed meanwhile; try again");
    return report(invocation, result);
}

const struct command command_user_passwd = {
    .name = "user passwd",
    .operand = "NAME",
    .summary = "Set a password, which signs the user out of every browser",
    .examples = "postern user passwd alice\n",
    .flags = (const struct flag[]){{.name = "password-stdin", .help = STDIN_HELP}, {0}},
    .uses_store = true,
    .run = set_password,
};

static enum exit_status reset_password(struct invocation *invocation)
{
    struct arena *arena = &invocation->arena;
    struct user user;
    enum store_result result =
        store_find_user(invocation->store, arena, invocation->operand, &user);
    if (result != STORE_OK)
        return report(invocation, result);
    if (reset_problem(&user))
        return command_fail(EXIT_FAILED, "%s: %s", user.name, reset_problem(&user));
    const char *url = NULL;
    if (find_public_url(invocation, &url) != EXIT_DONE)
        return EXIT_FAILED;
    const struct reset reset = {.name = user.name,
                                .clears_factors = flag_is_set(invocation, "second-factor")};
    const char *token = NULL;
    result = store_create_reset(invocation->store, arena, &reset, &token);
    if (result == STORE_NOT_FOUND)
        return command_fail(EXIT_FAILED, "the account changed meanwhile; try again");
    if (result == STORE_OK)
        puts(reset_link(arena, url, token));
    return report(invocation, result);
}

static const struct flag reset_flags[] = {
    {.name = "second-factor", .help = "also remove their passkeys, TOTP and recovery codes, now"},
    {0},
};

const struct command command_user_reset = {
    .name = "user reset",
    .operand = "NAME",
    .summary = "Print a link, good once and for a day, that sets a new password",
    .examples = "postern user reset bob\n"
                "postern user reset bob --second-factor\n",
    .flags = reset_flags,
    .uses_store = true,
    .run = reset_password,
};

static enum exit_status change_groups(struct invocation *invocation)
{
    struct arena *arena = &invocation->arena;
    struct strings join = {0};
    struct strings leave = {0};
    if (read_groups(invocation, "join", &join) != EXIT_DONE ||
        read_groups(invocation, "leave", &leave) != EXIT_DONE)
        return EXIT_USAGE;
    enum store_result result = STORE_OK;
    if (join.count || leave.count)
        result = store_change_groups(invocation->store, invocation->operand, join, leave, NULL);
    struct user user = {0};
    if (result == STORE_OK)
        result = store_find_user(invocation->store, arena, invocation->operand, &user);
    for (size_t i = 0; i < user.groups.count; i++)
        puts(user.groups.items[i]);
    return report(invocation, result);
}

const struct command command_user_groups = {
    .name = "user groups",
    .operand = "NAME",
    .summary = "Change a user's groups, and print them",
    .examples = "postern user groups bob\n"
                "postern user groups bob --join staff --leave interns\n",
    .flags =
        (const struct flag[]){
            {.name = "join", .value = "G", .help = GROUP_HELP, .repeatable = true},
            {.name = "leave", .value = "G", .help = "a group to leave", .repeatable = true},
            {0},
        },
    .uses_store = true,
    .run = change_groups,
};

static enum exit_status apply(struct invocation *invocation, enum user_change change)
{
    bool had_admin = store_has_admin(invocation->store) == STORE_OK;
    enum store_result result =
        store_change_user(invocation->store, invocation->operand, change, NULL);
    if (had_admin && store_has_admin(invocation->store) == STORE_NOT_FOUND)
        log_warning(&invocation->log, "no admin is left; `postern user promote` makes one");
    return report(invocation, result);
}

static enum exit_status disable(struct invocation *invocation)
{
    return apply(invocation, USER_DISABLE);
}

const struct command command_user_disable = {
    .name = "user disable",
    .operand = "NAME",
    .summary = "Shut a user out, tokens and all, until enabled again",
    .examples = "postern user disable bob\n",
    .uses_store = true,
    .run = disable,
};

static enum exit_status enable(struct invocation *invocation)
{
    return apply(invocation, USER_ENABLE);
}

const struct command command_user_enable = {
    .name = "user enable",
    .operand = "NAME",
    .summary = "Let a disabled user in again; their tokens work once more",
    .examples = "postern user enable bob\n",
    .uses_store = true,
    .run = enable,
};

static enum exit_status promote(struct invocation *invocation)
{
    return apply(invocation, USER_PROMOTE);
}

const struct command command_user_promote = {
    .name = "user promote",
    .operand = "NAME",
    .summary = "Make a user an admin",
    .examples = "postern user promote bob\n",
    .uses_store = true,
    .run = promote,
};

static enum exit_status demote(struct invocation *invocation)
{
    return apply(invocation, USER_DEMOTE);
}

const struct command command_user_demote = {
    .name = "user demote",
    .operand = "NAME",
    .summary = "Make an admin an ordinary user",
    .examples = "postern user demote bob\n",
    .uses_store = true,
    .run = demote,
};

static enum exit_status remove_user(struct invocation *invocation)
{
    enum exit_status status = apply(invocation, USER_REMOVE);
    homes_sweep(command_data_directory(invocation), NULL, invocation->store);
    return status;
}

const struct command command_user_remove = {
    .name = "user remove",
    .operand = "NAME",
    .summary = "Delete an account with its grants, notes and homes; the name stays taken",
    .examples = "postern user remove bob\n",
    .uses_store = true,
    .run = remove_user,
};
