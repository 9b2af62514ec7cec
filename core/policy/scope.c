#include "core/policy/scope.h"

scope_set scope_find(const struct service *service, struct slice name)
{
    for (size_t i = 0; i < service->scope_count; i++)
        if (slice_is(name, service->scopes[i].name))
            return (scope_set)1 << i;
    return 0;
}

scope_set scope_parse(const struct service *service, const char *names)
{
    scope_set scopes = 0;
    struct slice name;
    for (struct slice rest = slice_of(names); slice_next(&rest, ' ', &name);)
        scopes |= scope_find(service, name);
    return scopes;
}

char *scope_names(struct arena *arena, const struct service *service, scope_set scopes)
{
    const char *names[SCOPES_MAX];
    size_t count = 0;
    for (size_t i = 0; i < service->scope_count; i++)
        if (scopes >> i & 1)
            names[count++] = service->scopes[i].name;
    return strings_join(arena, (struct strings){names, count}, " ");
}

scope_set scope_with_implied(scope_set scopes)
{
    return scopes ? scopes | SCOPE_READ : 0;
}

bool scope_covers(scope_set held, scope_set needed)
{
    return (needed & ~scope_with_implied(held)) == 0;
}

bool scope_names_cover(const struct service *service, const char *held, const char *needed)
{
    return text_equal(held, needed) ||
           scope_covers(scope_parse(service, held), scope_parse(service, needed));
}
