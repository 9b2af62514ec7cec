#include "core/policy/bundled_name.h"

#include "core/base/memory.h"
#include "core/crypto/digest.h"

#include <string.h>

#define SEPARATOR "__"
#define NAME_BYTES 64
#define PREFIX_BYTES 32
#define SUFFIX_BYTES 9 /* "_" and eight digits */
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

static bool fits(const char *name, size_t limit)
{
    size_t length = strspn(name, PLAIN "_");
    return name[length] == '\0' && length <= limit;
}

/* Each run of other characters becomes one "_", so the result never holds the separator. */
static const char *shorten(struct arena *arena, const char *name, size_t limit)
{
    char kept[NAME_BYTES];
    size_t length = 0;
    for (const char *at = name; *at && length < limit - SUFFIX_BYTES; at++) {
        if (strchr(PLAIN, *at))
            kept[length++] = *at;
        else if (length > 0 && kept[length - 1] != '_')
            kept[length++] = '_';
    }
    if (length > 0 && kept[length - 1] == '_')
        length--;
    struct digest digest = digest_of(slice_of(name));
    const unsigned char *bytes = digest.bytes;
    return arena_format(arena, "%.*s_%02x%02x%02x%02x", (int)length, kept, bytes[0], bytes[1],
                        bytes[2], bytes[3]);
}

const char *bundled_name_prefix(struct arena *arena, const char *member_name)
{
    return fits(member_name, PREFIX_BYTES) ? member_name
                                           : shorten(arena, member_name, PREFIX_BYTES);
}

const char *bundled_name(struct arena *arena, const struct service *bundle,
                         const struct bundle_member *member, const char *own_name)
{
    const char *prefixes[] = {member->service->name, member->prefix};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        const char *name = strings_join(
            arena, (struct strings){(const char *[]){prefixes[i], own_name}, 2}, SEPARATOR);
        const char *rest;
        if (fits(name, NAME_BYTES) && bundled_name_member(bundle, name, &rest) == member)
            return name;
    }
    size_t room = NAME_BYTES - strlen(member->prefix) - strlen(SEPARATOR);
    return arena_format(arena, "%s" SEPARATOR "%s", member->prefix, shorten(arena, own_name, room));
}

bool bundle_offers_tool(const struct service *bundle, const struct bundle_member *member,
                        const char *own_name)
{
    if (!bundle->only_included_tools && bundle->exclude_tools.count == 0)
        return true;
    struct arena arena = {0};
    const struct service exclusions = {.exclude_tools = bundle->exclude_tools};
    const char *in_full =
        arena_format(&arena, "%s" SEPARATOR "%s", member->service->name, own_name);
    bool offered = service_offers_tool(bundle, bundled_name(&arena, bundle, member, own_name)) &&
                   service_offers_tool(&exclusions, in_full);
    arena_free(&arena);
    return offered;
}

/* The member whose name or prefix is the first `length` bytes of `name`, or NULL. */
static const struct bundle_member *member_at(const struct service *bundle, const char *name,
                                             size_t length)
{
    for (size_t i = 0; i < bundle->member_count; i++) {
        const struct bundle_member *member = &bundle->members[i];
        if (strncmp(member->prefix, name, length) == 0 && !member->prefix[length])
            return member;
    }
    for (size_t i = 0; i < bundle->member_count; i++)
        if (slice_is((struct slice){name, length}, bundle->members[i].service->name))
            return &bundle->members[i];
    return NULL;
}

/* Of the members "a" and "a__b", the longer name has "a__b__c". */
const struct bundle_member *bundled_name_member(const struct service *bundle, const char *name,
                                                const char **rest)
{
    const struct bundle_member *found = NULL;
    *rest = name;
    for (const char *at = name; (at = strstr(at, SEPARATOR)) && at - name <= NAME_BYTES; at++) {
        const struct bundle_member *member = member_at(bundle, name, (size_t)(at - name));
        if (member) {
            found = member;
            *rest = at + strlen(SEPARATOR);
        }
    }
    return found;
}

bool bundled_name_ends_in_digest(const char *name)
{
    const char *suffix = strrchr(name, '_');
    return suffix && strlen(suffix) == SUFFIX_BYTES &&
           strspn(suffix + 1, "0123456789abcdef") == SUFFIX_BYTES - 1;
}
