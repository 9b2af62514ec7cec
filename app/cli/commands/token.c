/* postern token create | list | revoke */
#include "app/cli/commands.h"
#include "app/cli/commands/grant.h"
#include "core/base/memory.h"
#include "core/policy/scope.h"
#include "store/accounts/users.h"
#include "store/oauth/personal_tokens.h"

#include <stdio.h>

#define DAY INT64_C(86400)
#define DEFAULT_LIFETIME "90d"
#define LONGEST_LIFETIME (3650 * DAY)

/* 0 unless it is a number and a unit, such as "90d". */
static int64_t parse_lifetime(const char *text)
{
    static const struct {
        const char *suffix;
        int64_t seconds;
    } units[] = {{"s", 1}, {"m", 60}, {"h", 3600}, {"d", DAY}, {"w", 7 * DAY}, {"y", 365 * DAY}};
    struct slice given = slice_of(text);
    int64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (slice_ends_with(given, units[i].suffix) &&
            slice_to_integer(slice_first(given, given.length - 1), &count) &&
            count <= LONGEST_LIFETIME / units[i].seconds)
            return count * units[i].seconds;
    return 0;
}

/* Only a warning: the gate applies the policy to each request, and the policy may yet change. */
static void warn_of_policy(struct invocation *invocation, const struct served *service,
                           const struct user *user, const char *scope)
{
    struct principal principal = user_principal(user, NULL);
    scope_set allowed = service_scopes_allowed(service->rules, &principal);
    scope_set lacking = scope_parse(service->rules, scope) & ~allowed;
    if (!allowed)
        log_warning(&invocation->log,
                    "%s may not use \"%s\", so this token is refused until its \"allow\" and "
                    "\"scopeAllow\" admit them",
                    user->name, service->name);
    else if (lacking)
        log_warning(&invocation->log,
                    "%s may not hold %s, so this token lacks it until \"scopeAllow\" admits them",
                    user->name, scope_names(&invocation->arena, service->rules, lacking));
}

static enum exit_status create(struct invocation *invocation)
{

    const char *lifetime = flag_value(invocation, "expires");
    struct personal_token token = {
        .label = flag_value(invocation, "label"),
        .lifetime_seconds = parse_lifetime(lifetime ? lifetime : DEFAULT_LIFETIME),
    };
    const char *problem = personal_token_label_problem(token.label);
    if (problem)
        return command_fail(EXIT_USAGE, "%s", problem);
    if (!token.lifetime_seconds)
        return command_fail(EXIT_USAGE,
                            "--expires takes a time from 1s to 10y, such as 12h or 90d");
    struct served service;
    enum exit_status status = command_service_and_scope(invocation, &service, &token.scope);
    if (status != EXIT_DONE)
        return status;
    if (service.requires_dpop)
        log_warning(&invocation->log,
                    "a personal token is a bearer token, so this one is refused while \"%s\" has "
                    "\"requireDpop\"",
                    service.name);

    struct user user;
    if ((status = command_find_user(invocation, &user)) != EXIT_DONE)
        return status;
    token.user_id = user.id;
    token.service = service.name;
    token.binding = service.binding;
    enum store_result result =
        store_create_personal_token(invocation->store, &invocation->arena, &token);
    if (result == STORE_NOT_FOUND)
        return command_fail(EXIT_FAILED, "the user \"%s\" is disabled", user.name);
    if (result != STORE_OK)
        return command_store_failed(result);
    warn_of_policy(invocation, &service, &user, token.scope);
    puts(token.text);
    return EXIT_DONE;
}

const struct command command_token_create = {
    .name = "token create",
    .summary = "Create a personal token, which is shown once",
    .examples =
        "postern token create --user alice --service notes --label \"nightly export\"\n"
        "postern token create --user alice --service files --scope files:write --expires 12h\n",
    .flags =
        (const struct flag[]){
            {.name = "user", .value = "NAME", .help = "whose token it is", .required = true},
            {.name = "service", .value = "S", .help = "the one service it opens", .required = true},
            {.name = "scope", .value = "\"A B\"", .help = "its scopes (default: read)"},
            {.name = "expires",
             .value = "TIME",
             .help = "its lifetime (default " DEFAULT_LIFETIME ")"},
            {.name = "label", .value = "TEXT", .help = "what it is for, to tell it apart in lists"},
            {0},
        },
    .uses_store = true,
    .run = create,
};

static json_t *describe(const struct token_entry *token)
{
    return json_pack("{sI ss sI ss? ss? ss ss sI sI ss? ss?}", "id", (json_int_t)token->id, "kind",
                     token->kind, "grant_id", (json_int_t)token->grant_id, "user", token->user,
                     "client_id", token->client_id, "service", token->service, "scope",
                     token->scope, "issued_at", (json_int_t)token->issued_at, "expires_at",
                     (json_int_t)token->expires_at, "label", token->label, "dpop_jkt",
                     token->dpop_jkt);
}

static enum exit_status list(struct invocation *invocation)
{
    static const struct column columns[] = {
        {"id", false},        {"kind", false},    {"grant_id", false}, {"user", false},
        {"client_id", false}, {"service", false}, {"scope", false},    {"issued_at", true},
        {"expires_at", true}, {"label", false},
    };
    struct grant_filter filter = grant_filter_of(invocation);
    struct token_entry *token = NULL;
    enum store_result result =
        store_list_tokens(invocation->store, &invocation->arena, &filter, &token);
    if (result != STORE_OK)
        return command_store_failed(result);
    json_t *rows = arena_json(&invocation->arena, json_array());
    for (; token; token = token->next)
        json_array_append_new(rows, describe(token));
    command_print_list(invocation, rows, columns, COUNT_OF(columns));
    return EXIT_DONE;
}

const struct command command_token_list = {
    .name = "token list",
    .summary = "List the live tokens of every kind; never their text",
    .examples = "postern token list --user alice\n",
    .flags = grant_list_flags,
    .uses_store = true,
    .run = list,
};

static enum exit_status revoke_token(struct invocation *invocation)
{
    int64_t id = 0;
    if (grant_read_id(invocation, &id) != EXIT_DONE)
        return EXIT_USAGE;
    enum store_result result = store_revoke_token(invocation->store, id, NULL);
    if (result == STORE_NOT_FOUND)
        return command_fail(EXIT_FAILED, "there is no token %s; see `postern token list`",
                            invocation->operand);
    return result == STORE_OK ? EXIT_DONE : command_store_failed(result);
}

const struct command command_token_revoke = {
    .name = "token revoke",
    .operand = "ID",
    .summary = "Revoke a token, and with it the rest of its grant",
    .examples = "postern token revoke 31\n",
    .uses_store = true,
    .run = revoke_token,
};
