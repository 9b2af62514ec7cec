/* The list of users, and invitations. */
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/notice.h"
#include "app/console/password_links.h"
#include "app/console/view.h"
#include "authz/login/sign_in.h"
#include "core/policy/groups.h"
#include "store/accounts/invitations.h"
#include "store/accounts/user_admin.h"
#include "web/page.h"

#include <string.h>

const struct pager admin_users_pager = {"/admin/users", (const char *const[]){"search", NULL}};

static void describe_users(struct page_request *page, const struct user_entry *first)
{
    size_t count = 0;
    for (const struct user_entry *entry = first; entry; entry = entry->next) {
        json_t *item = page_add_item(page->values, "rows");
        page_set_text(item, "name", entry->user.name);
        page_set_text(item, "url", admin_user_url(page, entry->user.name));
        page_set_flag(item, "admin", entry->user.admin);
        page_set_flag(item, "disabled", entry->user.disabled);
        page_set_flag(item, "has_factor", entry->user.has_factor);
        view_set_words(item, "groups", entry->user.groups);
        page_set_number(item, "grants", entry->grants);
        view_set_time(page, item, "created", entry->user.created_at);
        view_set_time(page, item, "used", entry->last_used_at);
        if (++count == VIEW_PAGE_ROWS && entry->next) {
            view_set_next_page(page, &admin_users_pager, entry->user.name);
            return;
        }
    }
}

static void describe_invitations(struct page_request *page, const struct invitation *first)
{
    const char *removed = notice_removed_key(page, "invitations");
    for (const struct invitation *invitation = first; invitation; invitation = invitation->next) {
        json_t *item = page_add_item(page->values, "invitations");
        page_set_text(item, "name", invitation->name);
        page_set_flag(item, "admin", invitation->admin);
        view_set_words(item, "groups", invitation->groups);
        page_set_text(item, "inviter", invitation->inviter);
        view_set_time(page, item, "expires", invitation->expires_at);
        if (removed && strcmp(invitation->name, removed) > 0) {
            page_set_flag(item, "follows_gap", true);
            removed = NULL;
        }
    }
}

static void send_users(struct page_request *page, unsigned status)
{
    struct store *store = page->authz->store;
    const struct user_filter filter = {.search = view_field(page, "search"),
                                       .after = view_field(page, "from"),
                                       .limit = VIEW_PAGE_ROWS + 1};
    struct user_entry *users = NULL;
    struct invitation *invitations = NULL;
    if (!page_request_store_answered(page, store_list_users(store, page->arena, &filter, &users)) ||
        !page_request_store_answered(page,
                                     store_list_invitations(store, page->arena, &invitations)))
        return;
    view_set_filters(page, &admin_users_pager);
    describe_users(page, users);
    describe_invitations(page, invitations);
    page_set_flag(page->values, "has_rows", users);
    page_set_flag(page->values, "has_invitations", invitations);
    page_set_flag(page->values, "passwords", !page->request->policy->sso.passwords_off);
    view_send(page, status, "admin_users.html", "users");
}

void admin_users_page(void *context, const struct http_request *request,
                      struct http_response *response)
{
    struct page_request page;
    if (guard_authorize(&page, context, request, response))
        send_users(&page, 200);
}

static void ask_again(struct page_request *page, unsigned status, const char *problem)
{
    page_set_text(page->values, "problem", problem);
    page_set_text(page->values, "typed_name", sign_in_name(page));
    page_set_text(page->values, "typed_groups", view_field(page, "groups"));
    page_set_flag(page->values, "typed_admin", view_field(page, "admin"));
    send_users(page, status);
}

/* The reply to this POST is the only place where the link is ever shown. */
void admin_invite(void *context, const struct http_request *request, struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    struct invitation invitation = {.name = sign_in_name(&page),
                                    .admin = view_field(&page, "admin") != NULL,
                                    .inviter = page.user->name};
    const char *problem = principal_name_problem(invitation.name);
    if (request->policy->sso.passwords_off)
        problem = "an invitation sets a password, and this server has none";
    if (!problem)
        problem = group_names_parse(page.arena, view_field(&page, "groups"), &invitation.groups);
    if (problem) {
        ask_again(&page, 400, problem);
        return;
    }
    const char *token = NULL;
    enum store_result result = store_invite(page.authz->store, page.arena, &invitation, &token);
    if (result == STORE_CONFLICT) {
        ask_again(&page, 409, "that name is taken, or was: names are never reused");
    } else if (guard_require_found(&page, result, "you are no longer an admin")) {
        page_set_text(page.values, "invited", invitation.name);
        page_set_text(page.values, "link",
                      invitation_link(page.arena, request->policy->issuer, token));
        send_users(&page, 200);
    }
}

void admin_withdraw_invitation(void *context, const struct http_request *request,
                               struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    const char *name = view_field(&page, "name");
    const struct notice notice = {
        .done = "withdrawn", .subject = name, .list = "invitations", .key = name};
    enum store_result result = store_withdraw_invitation(page.authz->store, name, page.user->name);
    if (guard_require_found(&page, result,
                            "there is no such invitation; it may have been accepted"))
        notice_redirect(&page, view_in_list(&page, &admin_users_pager, admin_users_pager.path),
                        notice);
}
