/* One user: what they may reach, and the changes that an admin can make. */
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/view.h"
#include "core/policy/groups.h"
#include "core/policy/scope.h"
#include "store/accounts/user_admin.h"

#define NO_SUCH_USER "there is no such user"

static const struct action {
    const char *name;
    enum user_change change;
} actions[] = {
    {"disable", USER_DISABLE}, {"enable", USER_ENABLE}, {"promote", USER_PROMOTE},
    {"demote", USER_DEMOTE},   {"remove", USER_REMOVE},
};

/* Finds the user whom the field `name` names. False if the request has been answered. */
static bool find_subject(struct page_request *page, struct user *subject)
{
    enum store_result result =
        store_find_user(page->authz->store, page->arena, view_field(page, "name"), subject);
    return guard_require_found(page, result, NO_SUCH_USER);
}

static const char *page_of(struct page_request *page, const struct user *subject)
{
    return view_url(page->arena, "/admin/user", "name", subject->name);
}

static void send_user(struct page_request *page, unsigned status, const struct user *subject,
                      const char *problem)
{
    struct arena *arena = page->arena;
    json_t *values = page->values;
    page_set_text(values, "problem", problem);
    page_set_text(values, "name", subject->name);
    page_set_text(values, "id", subject->id);
    page_set_flag(values, "admin", subject->admin);
    page_set_flag(values, "disabled", subject->disabled);
    page_set_flag(values, "has_password", subject->password_hash);
    page_set_text(values, "group_names", strings_join(arena, subject->groups, " "));
    view_set_time(page, values, "created", subject->created_at);

    const struct policy *policy = page->request->policy;
    struct principal principal = user_principal(subject, NULL);
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service *service = &policy->services[i];
        const char *names =
            scope_names(arena, service, service_scopes_allowed(service, &principal));
        if (*names)
            view_set_words(page_add_item(values, "reach"), "scopes", strings_split(arena, names));
    }
    view_send(page, status, "admin_user.html", "users");
}

void admin_user_page(void *context, const struct http_request *request,
                     struct http_response *response)
{
    struct page_request page;
    struct user subject;
    if (guard_authorize(&page, context, request, response) && find_subject(&page, &subject))
        send_user(&page, 200, &subject, NULL);
}

/* An admin who demotes themselves can no longer see the admin page that they came from. */
static const char *page_after(struct page_request *page, const struct user *subject,
                              enum user_change change)
{
    if (change == USER_DEMOTE && text_equal(subject->id, page->user->id))
        return "/account";
    return change == USER_REMOVE ? "/admin/users" : page_of(page, subject);
}

static void apply(struct page_request *page, const struct user *subject,
                  const struct action *action)
{
    if (action->change == USER_REMOVE && !text_equal(view_field(page, "confirm"), subject->name)) {
        send_user(page, 400, subject, "to remove this user, type their name exactly");
        return;
    }
    enum store_result result =
        store_change_user(page->authz->store, subject->name, action->change, page->user->name);
    if (result == STORE_CONFLICT)
        send_user(page, 409, subject, "this is the last admin; make another one first");
    else if (guard_require_found(page, result, NO_SUCH_USER))
        guard_redirect_done(page, page_after(page, subject, action->change), action->name);
}

void admin_change_user(void *context, const struct http_request *request,
                       struct http_response *response)
{
    struct page_request page;
    struct user subject;
    if (!guard_authorize(&page, context, request, response) || !find_subject(&page, &subject))
        return;
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (text_equal(view_field(&page, "change"), actions[i].name)) {
            apply(&page, &subject, &actions[i]);
            return;
        }
    }
    guard_refuse_form(&page, "change must be disable, enable, promote, demote or remove");
}

void admin_change_groups(void *context, const struct http_request *request,
                         struct http_response *response)
{
    struct page_request page;
    struct user subject;
    if (!guard_authorize(&page, context, request, response) || !find_subject(&page, &subject))
        return;
    struct strings groups;
    const char *problem = group_names_parse(page.arena, view_field(&page, "groups"), &groups);
    if (problem) {
        send_user(&page, 400, &subject, problem);
        return;
    }
    enum store_result result = store_change_groups(page.authz->store, subject.name, groups,
                                                   subject.groups, page.user->name);
    if (guard_require_found(&page, result, NO_SUCH_USER))
        guard_redirect_done(&page, page_of(&page, &subject), "groups");
}
