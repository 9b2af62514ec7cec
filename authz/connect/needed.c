#include "authz/connect/needed.h"

#include "core/policy/scope.h"
#include "store/vault/connections.h"
#include "store/vault/vault.h"

struct service_list connect_services_of(struct arena *arena, const struct service *service,
                                        scope_set scopes)
{
    struct service_list list = {.items =
                                    arena_array(arena, service->member_count + 1, sizeof(void *))};
    if (scopes && service->backend.connection.destination)
        list.items[list.count++] = service;
    for (size_t i = 0; i < service->member_count; i++) {
        const struct bundle_member *member = &service->members[i];
        if (scope_in_member(member, scopes) && member->service->backend.connection.destination)
            list.items[list.count++] = member->service;
    }
    return list;
}

const char *connect_url(struct arena *arena, const char *name, const char *others, const char *next)
{
    const char *url = arena_format(arena, CONNECT_PATH "%s", name);
    url = form_url(arena, url, "with", others && *others ? others : NULL);
    return form_url(arena, url, "next", next);
}

const char *connect_url_for_missing(const struct page_request *page, const struct service *service,
                                    scope_set scopes, const char *next)
{
    struct store *store = page->authz->store;
    struct arena *arena = page->arena;
    struct service_list services = connect_services_of(arena, service, scopes);
    const char **missing = arena_array(arena, services.count, sizeof *missing);
    size_t count = 0;
    for (size_t i = 0; i < services.count; i++) {
        struct connection_status status;
        if (!services.items[i]->backend.problem &&
            store_connection_status(store, page->user->id, services.items[i], &status) ==
                STORE_OK &&
            !status.is_complete)
            missing[count++] = services.items[i]->name;
    }
    struct error ignored; /* the link in the service's answers leads to a page that explains */
    if (!count || !vault_open(store, arena, page->request->policy->vault_key_file, &ignored))
        return NULL;
    const char *others = strings_join(arena, (struct strings){missing + 1, count - 1}, " ");
    return connect_url(arena, missing[0], others, next);
}
