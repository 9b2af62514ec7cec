#include "core/policy/scope.h"

#include <string.h>

/*
 * The index of a scope, or `scope_count`. Names usually come in the service's order, so a search
 * that begins after the last match reads a bundle's long list in one pass.
 */
static size_t find_from(const struct service *service, size_t first, struct slice name)
{
    for (size_t step = 0, i = first; name.data && step < service->scope_count; step++, i++) {
        if (i >= service->scope_count)
            i = 0;
        const char *known = service->scopes[i].name;
        if (strncmp(known, name.data, name.length) == 0 && !known[name.length])
            return i;
    }
    return service->scope_count;
}

scope_set scope_find(const struct service *service, struct slice name)
{
    size_t index = find_from(service, 0, name);
    return index < service->scope_count ? (scope_set)1 << index : 0;
}

scope_set scope_parse(const struct service *service, const char *names)
{
    scope_set scopes = 0;
    size_t next = 0;
    struct slice name;
    for (struct slice rest = slice_of(names); slice_next(&rest, ' ', &name);) {
        size_t index = find_from(service, next, name);
        if (index < service->scope_count) {
            scopes |= (scope_set)1 << index;
            next = index + 1;
        }
    }
    return scopes;
}

char *scope_names(struct arena *arena, const struct service *service, scope_set scopes)
{
    const char *names[BUNDLE_SCOPES_MAX];
    size_t count = 0;
    for (size_t i = 0; i < service->scope_count; i++)
        if (scopes >> i & 1)
            names[count++] = service->scopes[i].name;
    return strings_join(arena, (struct strings){names, count}, " ");
}

scope_set scope_reads(const struct service *service)
{
    scope_set reads = SCOPE_READ;
    for (size_t i = 0; i < service->member_count; i++)
        reads |= scope_in_bundle(&service->members[i], SCOPE_READ);
    return reads;
}

scope_set scope_writes(const struct service *service)
{
    return scope_reads(service) << 1;
}

scope_set scope_with_implied(const struct service *service, scope_set scopes)
{
    if (!service->members)
        return scopes ? scopes | SCOPE_READ : 0;
    for (size_t i = 0; i < service->member_count; i++)
        if (scope_in_member(&service->members[i], scopes))
            scopes |= scope_in_bundle(&service->members[i], SCOPE_READ);
    return scopes;
}

bool scope_covers(scope_set held, scope_set needed)
{
    return (needed & ~held) == 0;
}

bool scope_names_cover(const struct service *service, const char *held, const char *needed)
{
    return text_equal(held, needed) ||
           scope_covers(scope_with_implied(service, scope_parse(service, held)),
                        scope_parse(service, needed));
}

scope_set scope_of_members(const struct service *service, scope_set scopes)
{
    scope_set whole = 0;
    for (size_t i = 0; i < service->member_count; i++)
        if (scope_in_member(&service->members[i], scopes))
            whole |= scope_in_bundle(&service->members[i], SCOPE_ALL);
    return whole;
}

static scope_set all_of(const struct bundle_member *member)
{
    return SCOPE_ALL >> (BUNDLE_SCOPES_MAX - member->service->scope_count);
}

scope_set scope_in_member(const struct bundle_member *member, scope_set of_bundle)
{
    return of_bundle >> member->first_scope & all_of(member);
}

scope_set scope_in_bundle(const struct bundle_member *member, scope_set of_member)
{
    return (of_member & all_of(member)) << member->first_scope;
}
