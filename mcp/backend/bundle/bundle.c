#include "mcp/backend/bundle/bundle.h"

#include "core/policy/scope.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_PROBE_DELAY_MS UINT64_C(300000)

struct bundle_client *bundle_client(struct bundle *bundle, const struct principal *principal)
{
    struct backend *backend = &bundle->backend;
    struct buffer owner = {0};
    backend_write_owner(&owner, principal);
    struct bundle_client *client = map_get(&bundle->clients_by_owner, buffer_slice(&owner));
    if (!client) {
        client = memory_new(sizeof(*client));
        client->owner = buffer_take(&owner);
        client->watchers.backend = backend;
        client->holding.share = budget_share(backend->all->environment->budget, principal);
        map_put(&bundle->clients_by_owner, buffer_slice(&client->owner), client);
        list_append(&bundle->clients, &client->link);
        backend_wake(backend, TICK_MS);
    }
    buffer_free(&owner);
    client->used_at = backend_now(backend);
    return client;
}

struct member_record *bundle_record(struct bundle_client *client, const char *member)
{
    LIST_EACH (link, &client->members) {
        struct member_record *record = CONTAINER_OF(link, struct member_record, link);
        if (strcmp(record->name, member) == 0)
            return record;
    }
    size_t size = strlen(member) + 1;
    struct member_record *record = memory_new(sizeof(*record) + size);
    memcpy(record->name, member, size);
    list_append(&client->members, &record->link);
    return record;
}

uint64_t bundle_retry_at(const struct bundle *bundle, uint64_t since)
{
    uint64_t now = backend_now(&bundle->backend);
    uint64_t delay_ms = SECOND_MS + (now - since) / 4;
    return now + (delay_ms < LONGEST_PROBE_DELAY_MS ? delay_ms : LONGEST_PROBE_DELAY_MS);
}

void bundle_probe_later(struct bundle *bundle, struct member_record *record)
{
    record->probe_at = bundle_retry_at(bundle, record->left_out_since);
}

static void forget(struct bundle *bundle, struct bundle_client *client)
{
    for (struct link *link; (link = list_shift(&client->members));) {
        struct member_record *record = CONTAINER_OF(link, struct member_record, link);
        buffer_free(&record->claims);
        buffer_free(&record->templates);
        buffer_free(&record->links);
        free(record);
    }
    holding_set(&client->holding, 0);
    map_remove(&bundle->clients_by_owner, buffer_slice(&client->owner));
    list_remove(&client->link);
    buffer_free(&client->owner);
    free(client);
}

void bundle_forget_idle_clients(struct bundle *bundle)
{
    uint64_t now = backend_now(&bundle->backend);
    uint64_t idle_ms = (uint64_t)bundle->backend.settings->idle_seconds * SECOND_MS;
    LIST_EACH (link, &bundle->clients) {
        struct bundle_client *client = CONTAINER_OF(link, struct bundle_client, link);
        if (client->watchers.list.count > 0)
            client->used_at = now;
        else if (now >= client->used_at + idle_ms)
            forget(bundle, client);
    }
}

void bundle_forget_clients(struct bundle *bundle)
{
    LIST_EACH (link, &bundle->clients)
        forget(bundle, CONTAINER_OF(link, struct bundle_client, link));
}

/* Where `name` stands in `names` as a whole word, or NULL. */
static const char *find_word(const char *names, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = names; (at = strstr(at, name)); at++)
        if ((at == names || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
            return at;
    return NULL;
}

/* The front writes a bundle's scopes member by member, each one's beginning with its read scope. */
bool bundle_member_caller(struct arena *arena, const struct caller *caller,
                          const struct service *member, struct caller *own)
{
    struct slice rest = slice_of(find_word(caller->scope, member->scopes[0].name));
    struct slice held = {rest.data, 0};
    for (struct slice scope; slice_next(&rest, ' ', &scope) && scope_find(member, scope);)
        held.length = (size_t)(scope.data - held.data) + scope.length;
    *own = *caller;
    own->service = member;
    own->scope = arena_text(arena, held);
    own->in_bundle = true;
    return held.data != NULL;
}

void bundle_pass_question(struct sink *client, struct question *question)
{
    static const struct outcome gone = {
        .error = {.code = RPC_INTERNAL_ERROR, .message = "The client has gone"}};
    if (client->ask)
        client->ask(client, question);
    else
        question->answer(question, &gone);
}
