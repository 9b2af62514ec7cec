/* postern grant list | revoke */
#include "app/cli/commands/grant.h"

#include "app/cli/commands.h"
#include "app/console/grants.h"
#include "core/base/memory.h"

const struct flag grant_list_flags[] = {
    {.name = "user", .value = "NAME", .help = "only this user's"},
    {.name = "client", .value = "ID", .help = "only this client's"},
    {.name = "service", .value = "S", .help = "only those for this service"},
    {.name = "json", .help = "print JSON"},
    {0},
};

struct grant_filter grant_filter_of(const struct invocation *invocation)
{
    return (struct grant_filter){
        .user = flag_value(invocation, "user"),
        .client_id = flag_value(invocation, "client"),
        .service = flag_value(invocation, "service"),
    };
}

/* The operand is not repeated, since it may be a token that was pasted in place of its id. */
enum exit_status grant_read_id(const struct invocation *invocation, int64_t *id)
{
    if (slice_to_integer(slice_of(invocation->operand), id))
        return EXIT_DONE;
    return command_fail(EXIT_USAGE, "ID is the number in the first column of the list");
}

static json_t *describe(const struct grant_entry *grant)
{
    return json_pack("{sI ss? ss? ss? ss? ss ss sI sI sI}", "id", (json_int_t)grant->id, "user",
                     grant->user, "client_id", grant->client_id, "name",
                     grant->client_id ? grant->client_name : grant->label, "redirect_uri",
                     grant->redirect_uri, "service", grant->service, "scope", grant->scope,
                     "created_at", (json_int_t)grant->created_at, "last_used_at",
                     (json_int_t)grant->last_used_at, "expires_at", (json_int_t)grant->expires_at);
}

static const char *problem_of(const struct grant_entry *grant, const struct served_list *served)
{
    for (size_t i = 0; i < served->count; i++)
        if (text_equal(served->items[i].name, grant->service))
            return grants_why_refused(grant, served->items[i].rules);
    return grants_why_refused(grant, NULL);
}

/* The table has the column `problem` only if a grant has one. */
static enum exit_status list(struct invocation *invocation)
{
    static const struct column columns[] = {
        {"id", false},    {"user", false},      {"client_id", false},   {"service", false},
        {"scope", false}, {"created_at", true}, {"last_used_at", true}, {"expires_at", true},
        {"name", false},  {"problem", false},
    };
    struct grant_filter filter = grant_filter_of(invocation);
    struct grant_entry *grant = NULL;
    enum store_result result =
        store_list_grants(invocation->store, &invocation->arena, &filter, &grant);
    struct served_list served = {0};
    if (result == STORE_OK)
        result = store_list_services(invocation->store, &invocation->arena, &served);
    if (result != STORE_OK)
        return command_store_failed(result);
    json_t *rows = arena_json(&invocation->arena, json_array());
    bool all_work = true;
    for (; grant; grant = grant->next) {
        json_t *row = describe(grant);
        const char *problem = problem_of(grant, &served);
        all_work &= !problem;
        page_set_text(row, "problem", problem);
        json_array_append_new(rows, row);
    }
    command_print_list(invocation, rows, columns, COUNT_OF(columns) - all_work);
    return EXIT_DONE;
}

const struct command command_grant_list = {
    .name = "grant list",
    .summary = "List who has access to what, and through which client",
    .examples = "postern grant list --user alice\n"
                "postern grant list --service files --json\n",
    .flags = grant_list_flags,
    .uses_store = true,
    .run = list,
};

static enum exit_status revoke_grant(struct invocation *invocation)
{
    int64_t id = 0;
    if (grant_read_id(invocation, &id) != EXIT_DONE)
        return EXIT_USAGE;
    enum store_result result = store_revoke_grant(invocation->store, id, NULL, NULL);
    if (result == STORE_NOT_FOUND)
        return command_fail(EXIT_FAILED, "there is no grant %s; see `postern grant list`",
                            invocation->operand);
    return result == STORE_OK ? EXIT_DONE : command_store_failed(result);
}

const struct command command_grant_revoke = {
    .name = "grant revoke",
    .operand = "ID",
    .summary = "Revoke a grant and all of its tokens",
    .examples = "postern grant revoke 12\n",
    .uses_store = true,
    .run = revoke_grant,
};
