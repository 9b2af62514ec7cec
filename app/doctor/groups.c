/* A group exists only as a name on its members, so nothing else catches a misspelt one. */
#include "app/doctor/doctor.h"
#include "store/accounts/user_admin.h"

static bool has_member(const struct user_entry *users, const char *group)
{
    for (; users; users = users->next)
        if (!users->user.disabled && strings_contain(users->user.groups, group))
            return true;
    return false;
}

static void check_list(struct doctor *doctor, const struct user_entry *users, const char *subject,
                       struct strings allow)
{
    for (size_t i = 0; i < allow.count; i++)
        if (allow.items[i][0] == '@' && !has_member(users, allow.items[i] + 1))
            verdict_warn(
                &doctor->verdicts, "groups",
                arena_format(doctor->arena, "%s allows %s, and nobody is in that group", subject,
                             allow.items[i]),
                "check its spelling, or add a member with postern user groups. Members from "
                "single sign-on count once they have signed in");
}

void doctor_check_groups(struct doctor *doctor, struct store *store, const struct policy *policy)
{
    struct user_entry *users = NULL;
    if (store_list_users(store, doctor->arena, &(struct user_filter){0}, &users) != STORE_OK)
        return;
    for (size_t i = 0; i < (policy ? policy->service_count : doctor->served.count); i++) {
        const struct service *rules = policy ? &policy->services[i] : doctor->served.items[i].rules;
        check_list(doctor, users, policy ? rules->name : doctor->served.items[i].name,
                   rules->allow);
        for (size_t j = 0; j < rules->scope_count; j++)
            check_list(doctor, users, rules->scopes[j].name, rules->scopes[j].allow);
    }
}
