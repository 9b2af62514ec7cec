#include "core/policy/principal.h"

#include <string.h>

#define NAME_BYTES_MAX 64
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

struct principal principal_copy(struct arena *arena, const struct principal *principal)
{
    const char **groups = arena_array(arena, principal->groups.count, sizeof *groups);
    for (size_t i = 0; i < principal->groups.count; i++)
        groups[i] = arena_string(arena, principal->groups.items[i]);
    return (struct principal){
        .user_id = arena_string(arena, principal->user_id),
        .user_name = arena_string(arena, principal->user_name),
        .client_id = arena_string(arena, principal->client_id),
        .groups = {groups, principal->groups.count},
        .admin = principal->admin,
    };
}

const char *principal_account(const struct principal *principal)
{
    return principal->user_id ? principal->user_id : principal->client_id;
}

const char *principal_subject(struct arena *arena, const struct principal *principal)
{
    return principal->user_id ? principal->user_id
                              : arena_format(arena, "client:%s", principal->client_id);
}

const char *principal_name(struct arena *arena, const struct principal *principal)
{
    return principal->user_name ? principal->user_name : principal_subject(arena, principal);
}

bool principal_is_listed(const struct principal *principal, struct strings list)
{
    for (size_t i = 0; i < list.count; i++) {
        const char *entry = list.items[i];
        if (text_equal(entry, "*") || text_equal(entry, principal->user_name) ||
            (entry[0] == '@' && strings_contain(principal->groups, entry + 1)))
            return true;
    }
    return false;
}

/* A name is put into paths and arguments by ${user}, so it can be neither ".." nor an option. */
const char *principal_name_problem(const char *name)
{
    size_t length = strlen(name);
    if (length == 0 || length > NAME_BYTES_MAX)
        return "a name has 1 to 64 characters";
    if (strspn(name, LETTERS_AND_DIGITS "._-") != length)
        return "a name has only lower-case letters a to z, digits, \".\", \"_\" and \"-\"";
    if (!strchr(LETTERS_AND_DIGITS, name[0]))
        return "a name starts with a letter or a digit";
    if (strstr(name, "..") || name[length - 1] == '.')
        return "a dot in a name stands between other characters";
    return NULL;
}
