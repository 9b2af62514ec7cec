/* One user: what they may reach, and the changes that an admin can make. */
#include "app/console/connections.h"
#include "app/console/factors.h"
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/notice.h"
#include "app/console/password_links.h"
#include "app/console/view.h"
#include "authz/login/session.h"
#include "core/policy/groups.h"
#include "core/policy/scope.h"
#include "store/accounts/resets.h"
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

const char *admin_user_url(const struct page_request *page, const char *name)
{
    return view_in_list(page, &admin_users_pager,
                        form_url(page->arena, "/admin/user", "name", name));
}

static void describe_subject(struct page_request *page, const struct user *subject)
{
    page_set_text(page->values, "name", subject->name);
    page_set_flag(page->values, "is_self", text_equal(subject->id, page->user->id));
    view_set_filters(page, &admin_users_pager);
}

/* The form's `shown` is the groups that it began with. It starts with a space, so is never empty.
 */
static void describe_groups(struct page_request *page, const struct user *subject)
{
    const char *held = strings_join(page->arena, subject->groups, " ");
    bool refused = json_is_true(json_object_get(page->values, "groups_refused"));
    const char *shown = refused ? form_value(&page->form, "shown") : NULL;
    page_set_text(page->values, "group_names", refused ? view_field(page, "groups") : held);
    page_set_text(page->values, "shown", shown ? shown : arena_format(page->arena, " %s", held));
}

/* A link to one's own account would get around the need for the current password. */
static const char *why_no_reset(const struct page_request *page, const struct user *subject)
{
    if (page->request->policy->sso.passwords_off)
        return "this server has no passwords";
    if (text_equal(subject->id, page->user->id))
        return "change your own password on your account page";
    return reset_problem(subject);
}

static void send_user(struct page_request *page, unsigned status, const struct user *subject,
                      const char *problem)
{
    struct arena *arena = page->arena;
    json_t *values = page->values;
    page_set_text(values, "problem", problem);
    describe_subject(page, subject);
    page_set_text(values, "id", subject->id);
    page_set_flag(values, "admin", subject->admin);
    page_set_flag(values, "disabled", subject->disabled);
    page_set_flag(values, "has_password", subject->password_hash);
    page_set_flag(values, "has_factor", subject->has_factor);
    page_set_flag(values, "may_reset", !why_no_reset(page, subject));
    describe_groups(page, subject);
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
    page_set_text(values, "connections_of", subject->name);
    if (connections_describe(page, subject) && factors_describe(page, subject))
        view_send(page, status, "admin_user.html", "users");
}

/* The page that asks before a change whose button is named `ask`. False for any other word. */
static bool send_question(struct page_request *page, const struct user *subject, const char *change)
{
    bool is_self = text_equal(subject->id, page->user->id);
    if (!text_equal(change, "promote") &&
        !(is_self && (text_equal(change, "demote") || text_equal(change, "disable"))))
        return false;
    describe_subject(page, subject);
    page_set_text(page->values, "change", change);
    json_object_set_new(page->values, "ask", json_pack("{sb}", change, true));
    page_set_text(page->values, "back_url", admin_user_url(page, subject->name));
    view_send(page, 200, "admin_confirm.html", "users");
    return true;
}

void admin_user_page(void *context, const struct http_request *request,
                     struct http_response *response)
{
    struct page_request page;
    struct user subject;
    if (guard_authorize(&page, context, request, response) && find_subject(&page, &subject) &&
        !send_question(&page, &subject, view_field(&page, "ask")))
        send_user(&page, 200, &subject, NULL);
}

/* An admin who demotes themselves can no longer see the admin page that they came from. */
static const char *page_after(struct page_request *page, const struct user *subject,
                              enum user_change change)
{
    if (change == USER_DEMOTE && text_equal(subject->id, page->user->id))
        return "/account";
    return change == USER_REMOVE ? view_in_list(page, &admin_users_pager, admin_users_pager.path)
                                 : admin_user_url(page, subject->name);
}

static void apply(struct page_request *page, const struct user *subject,
                  const struct action *action)
{
    const char *typed = view_field(page, "confirm");
    if (action->change == USER_REMOVE && !text_equal(typed, subject->name)) {
        page_set_flag(page->values, "removal_refused", true);
        page_set_text(page->values, "typed_name", typed);
        send_user(page, 400, subject, "to remove this user, type their name exactly");
        return;
    }
    enum store_result result =
        store_change_user(page->authz->store, subject->name, action->change, page->user->name);
    if (result == STORE_CONFLICT)
        send_user(page, 409, subject, "this is the last admin; make another one first");
    else if (guard_require_found(page, result, NO_SUCH_USER))
        notice_redirect(page, page_after(page, subject, action->change),
                        (struct notice){.done = action->name, .subject = subject->name});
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
    const char *ask = view_field(&page, "ask");
    if (ask)
        http_redirect(response,
                      form_url(page.arena, admin_user_url(&page, subject.name), "ask", ask));
    else
        guard_refuse_form(&page, "change must be disable, enable, promote, demote or remove");
}

static struct strings without(struct arena *arena, struct strings names, struct strings others)
{
    const char **kept = arena_array(arena, names.count, sizeof *kept);
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++)
        if (!strings_contain(others, names.items[i]))
            kept[count++] = names.items[i];
    return (struct strings){kept, count};
}

/* Only what the admin edited is applied, so an old page cannot undo what another admin did since.
 */
static enum store_result save_groups(struct page_request *page, const struct user *subject,
                                     struct strings typed)
{
    const char *field = form_value(&page->form, "shown");
    struct strings shown = field ? strings_split(page->arena, field) : subject->groups;
    return store_change_groups(page->authz->store, subject->name,
                               without(page->arena, typed, shown),
                               without(page->arena, shown, typed), page->user->name);
}

void admin_change_groups(void *context, const struct http_request *request,
                         struct http_response *response)
{
    struct page_request page;
    struct user subject;
    if (!guard_authorize(&page, context, request, response) || !find_subject(&page, &subject))
        return;
    struct strings typed;
    const char *problem = group_names_parse(page.arena, view_field(&page, "groups"), &typed);
    if (problem) {
        page_set_flag(page.values, "groups_refused", true);
        send_user(&page, 400, &subject, problem);
    } else if (guard_require_found(&page, save_groups(&page, &subject, typed), NO_SUCH_USER) &&
               find_subject(&page, &subject)) {
        notice_redirect(&page, admin_user_url(&page, subject.name),
                        (struct notice){.done = "groups",
                                        .subject = subject.name,
                                        .detail = strings_join(page.arena, subject.groups, ", ")});
    }
}

/* The reply to this POST is the only place where the link is ever shown. */
void admin_reset_password(void *context, const struct http_request *request,
                          struct http_response *response)
{
    struct page_request page;
    struct user subject;
    if (!guard_authorize(&page, context, request, response) || !find_subject(&page, &subject))
        return;
    const struct reset reset = {.name = subject.name,
                                .clears_factors = view_field(&page, "second_factor") != NULL,
                                .maker = page.user->name};
    const char *problem = why_no_reset(&page, &subject);
    const char *token = NULL;
    if (problem) {
        send_user(&page, 409, &subject, problem);
    } else if (reset.clears_factors && !session_is_recent(&page)) {
        const char *next = admin_user_url(&page, subject.name);
        page_set_text(page.values, "sign_in_url", form_url(page.arena, "/login", "next", next));
        send_user(&page, 403, &subject,
                  "nothing was changed: sign in again to remove second factors");
    } else if (guard_require_found(
                   &page, store_create_reset(page.authz->store, page.arena, &reset, &token),
                   "their account or yours changed meanwhile") &&
               find_subject(&page, &subject)) {
        page_set_text(page.values, "link", reset_link(page.arena, request->policy->issuer, token));
        send_user(&page, 200, &subject, NULL);
    }
}

void admin_disconnect(void *context, const struct http_request *request,
                      struct http_response *response)
{
    struct page_request page;
    struct user subject;
    if (guard_authorize(&page, context, request, response) && find_subject(&page, &subject))
        connections_disconnect(&page, &subject, admin_user_url(&page, subject.name));
}
