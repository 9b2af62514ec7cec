#include "store/mcp/services.h"

#include "core/base/json.h"
#include "core/base/memory.h"
#include "core/policy/scope.h"
#include "store/sql/sql.h"

#include <stdlib.h>

#define WHOLE_SERVICE ""

struct record_request {
    const struct policy *policy;
};

static const char *write_allow_lists(struct arena *arena, const struct service *service)
{
    json_t *lists = arena_json(arena, json_object());
    if (service->restricted)
        json_object_set_new(lists, WHOLE_SERVICE,
                            json_string(strings_join(arena, service->allow, " ")));
    for (size_t i = 0; i < service->scope_count; i++)
        if (service->scopes[i].restricted)
            json_object_set_new(lists, service->scopes[i].name,
                                json_string(strings_join(arena, service->scopes[i].allow, " ")));
    char *text = memory_check(json_dumps(lists, JSON_COMPACT));
    arena_defer(arena, free, text);
    return text;
}

static struct service *read_rules(struct arena *arena, struct strings scope_list, bool is_notes,
                                  const char *allow_lists)
{
    const json_t *lists = arena_json(arena, json_loads(allow_lists, 0, NULL));
    struct scope *scopes = arena_array(arena, scope_list.count, sizeof *scopes);
    for (size_t i = 0; i < scope_list.count; i++) {
        const char *holders = json_member_text(lists, scope_list.items[i]);
        scopes[i] =
            (struct scope){scope_list.items[i], holders != NULL, strings_split(arena, holders)};
    }
    const char *allow = json_member_text(lists, WHOLE_SERVICE);
    struct service *rules = arena_new(arena, sizeof *rules);
    *rules = (struct service){
        .restricted = allow != NULL,
        .allow = strings_split(arena, allow),
        .scopes = scopes,
        .scope_count = scope_list.count,
        .backend.kind = is_notes ? BACKEND_NOTES : BACKEND_ELSEWHERE,
    };
    return rules;
}

static enum store_result record_services(struct database *database, void *context)
{
    const struct policy *policy = ((const struct record_request *)context)->policy;
    struct arena arena = {0};
    const char *key_file = policy->has_own_vault_key_file ? policy->vault_key_file : NULL;
    sql_run(database, "UPDATE server_record SET public_url = ?1, vault_key_file = ?2",
            SQL_VALUES(sql_text(policy->issuer), sql_text(key_file)));
    for (size_t i = 0; i < policy->service_count; i++)
        sql_run(
            database,
            "DELETE FROM tool_record WHERE service = ?1"
            " AND (?1, ?2) NOT IN (SELECT name, binding FROM service_record)",
            SQL_VALUES(sql_text(policy->services[i].name), sql_text(policy->services[i].binding)));
    sql_run(database, "DELETE FROM service_record", NULL);
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service *service = &policy->services[i];
        const struct connection_settings *connection = &service->backend.connection;
        sql_run(
            database,
            "INSERT INTO service_record"
            " (name, url, binding, identity, scopes, is_notes, allow_lists, destination,"
            " secret_names, is_upstream, requires_dpop)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
            SQL_VALUES(
                sql_text(service->name), sql_text(service->url), sql_text(service->binding),
                sql_text(service->identity), sql_text(scope_names(&arena, service, SCOPE_ALL)),
                sql_integer(service->backend.kind == BACKEND_NOTES),
                sql_text(write_allow_lists(&arena, service)), sql_text(connection->destination),
                sql_text(strings_join(&arena, connection_secret_names(&arena, connection), " ")),
                sql_integer(service->backend.kind == BACKEND_HTTP),
                sql_integer(service->require_dpop)));
    }
    sql_run(database,
            "DELETE FROM tool_record WHERE service NOT IN (SELECT name FROM service_record)", NULL);
    arena_free(&arena);
    return STORE_OK;
}

enum store_result store_record_services(struct store *store, const struct policy *policy)
{
    return store_write(store, record_services, &(struct record_request){policy});
}

static void release_policy(void *policy)
{
    policy_release(policy);
}

void store_record_services_later(struct store *store, const struct policy *policy)
{
    struct arena arena = {0};
    struct record_request *request = arena_new(&arena, sizeof *request);
    request->policy = policy_retain(policy);
    arena_defer(&arena, release_policy, (void *)policy);
    store_write_later(store, record_services, request, &arena);
}

struct list_request {
    struct arena *arena;
    struct served_list *list;
};

/* A bundle is recorded as any service is. It is known by having other services' scopes. */
static void find_members(struct arena *arena, struct service *bundle, struct served_list list)
{
    struct bundle_member *members = arena_array(arena, list.count, sizeof *members);
    for (size_t first = 0; first < bundle->scope_count; first++) {
        for (size_t i = 0; i < list.count; i++) {
            const char *read = arena_format(arena, "%s:read", list.items[i].name);
            if (list.items[i].rules != bundle && text_equal(bundle->scopes[first].name, read))
                members[bundle->member_count++] =
                    (struct bundle_member){.service = list.items[i].rules, .first_scope = first};
        }
    }
    if (bundle->member_count > 0)
        bundle->members = members;
}

static enum store_result list_services(struct database *database, void *context)
{
    const struct list_request *request = context;
    struct arena *arena = request->arena;
    struct row *row = sql_first(database,
                                "SELECT public_url, count(name) OVER (), name, url, binding,"
                                " scopes, is_notes, allow_lists, destination, secret_names,"
                                " is_upstream, vault_key_file, requires_dpop"
                                " FROM server_record LEFT JOIN service_record s ON true"
                                " ORDER BY s.rowid",
                                NULL);
    if (!row)
        return STORE_FAILED;
    size_t count = (size_t)row_integer(row, 1);
    struct served *items = arena_array(arena, count, sizeof *items);
    *request->list =
        (struct served_list){row_text(row, 0, arena), row_text(row, 11, arena), items, count};
    for (size_t i = 0; row && i < count; i++, row = sql_next(row)) {
        items[i] = (struct served){
            .name = row_text(row, 2, arena),
            .url = row_text(row, 3, arena),
            .binding = row_text(row, 4, arena),
            .scopes = strings_split(arena, row_text(row, 5, arena)),
            .destination = row_text(row, 8, arena),
            .secret_names = strings_split(arena, row_text(row, 9, arena)),
            .is_upstream = row_integer(row, 10),
            .requires_dpop = row_integer(row, 12),
        };
        struct service *rules =
            read_rules(arena, items[i].scopes, row_integer(row, 6), row_text(row, 7, arena));
        rules->binding = items[i].binding;
        items[i].rules = rules;
    }
    for (size_t i = 0; i < count; i++)
        if (!slice_starts_with(slice_of(strings_join(arena, items[i].scopes, " ")),
                               arena_format(arena, "%s:", items[i].name)))
            find_members(arena, (struct service *)items[i].rules, *request->list);
    return STORE_OK;
}

enum store_result store_list_services(struct store *store, struct arena *arena,
                                      struct served_list *list)
{
    return store_read(store, list_services, &(struct list_request){arena, list});
}
