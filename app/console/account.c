/* A user's own grants: connected apps and personal tokens. */
#include "app/console/account.h"

#include "app/console/connections.h"
#include "app/console/factors.h"
#include "app/console/grants.h"
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/refusals.h"
#include "app/console/view.h"
#include "authz/login/sign_in.h"
#include "core/policy/scope.h"
#include "store/oauth/personal_tokens.h"

#define LONGEST_TOKEN_DAYS 365
#define USUAL_TOKEN_DAYS "90"

const struct pager account_pager = {"/account", (const char *const[]){NULL}};

/* The form for a new token. If the request is that form and was refused, it keeps its values. */
static void offer_token(struct page_request *page, const struct service *service, scope_set allowed)
{
    struct arena *arena = page->arena;
    bool refused = json_object_get(page->values, "problem") &&
                   text_equal(view_field(page, "service"), service->name);
    const char *days = refused ? view_field(page, "days") : NULL;
    json_t *item = page_add_item(page->values, "services");
    page_set_text(item, "name", service->name);
    /* Any token of a service can read. In a bundle, each member can be left out. */
    scope_set fixed = service->members ? 0 : SCOPE_READ;
    page_set_text(item, "read_scope", scope_names(arena, service, fixed));
    page_set_flag(item, "refused", refused);
    page_set_text(item, "typed_label", refused ? form_value(&page->form, "label") : NULL);
    json_object_set_new(item, "days", json_pack("{sb}", days ? days : USUAL_TOKEN_DAYS, true));

    struct strings ticked =
        refused ? form_values(arena, &page->form, "scope")
                : strings_split(arena, scope_names(arena, service, scope_reads(service)));
    struct strings others = strings_split(arena, scope_names(arena, service, allowed & ~fixed));
    for (size_t i = 0; i < others.count; i++) {
        json_t *scope = page_add_item(item, "scopes");
        page_set_text(scope, "name", others.items[i]);
        page_set_flag(scope, "ticked", strings_contain(ticked, others.items[i]));
    }
}

static void offer_services(struct page_request *page)
{
    const struct policy *policy = page->request->policy;
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service *service = &policy->services[i];
        scope_set allowed = page_request_allowed_scopes(page, service);
        if (allowed && !service->require_dpop)
            offer_token(page, service, allowed);
    }
}

void account_send(struct page_request *page, unsigned status)
{
    struct store *store = page->authz->store;
    const struct grant_filter of_apps = {.user = page->user->name,
                                         .selection = GRANTS_OF_CLIENTS,
                                         .before = view_field_number(page, "from"),
                                         .limit = VIEW_PAGE_ROWS + 1};
    const struct grant_filter personal = {.user = page->user->name, .selection = GRANTS_PERSONAL};
    struct grant_entry *apps = NULL;
    struct grant_entry *tokens = NULL;
    if (!page_request_store_answered(page,
                                     store_list_grants(store, page->arena, &of_apps, &apps)) ||
        !page_request_store_answered(page,
                                     store_list_grants(store, page->arena, &personal, &tokens)))
        return;
    view_set_filters(page, &account_pager);
    grants_describe(page, "apps", apps, &account_pager);
    grants_describe(page, "tokens", tokens, NULL);
    page_set_flag(page->values, "has_apps", apps);
    page_set_flag(page->values, "has_tokens", tokens);
    page_set_flag(page->values, "has_password", sign_in_takes_password(page, page->user));
    view_set_words(page->values, "groups", page->user->groups);
    offer_services(page);
    if (connections_describe(page, page->user) && factors_describe(page, page->user) &&
        refusals_offer(page))
        view_send(page, status, "account.html", "account");
}

void account_page(void *context, const struct http_request *request, struct http_response *response)
{
    struct page_request page;
    if (guard_authorize(&page, context, request, response))
        account_send(&page, 200);
}

void account_revoke(void *context, const struct http_request *request,
                    struct http_response *response)
{
    struct page_request page;
    if (guard_authorize(&page, context, request, response))
        grants_revoke(&page, page.user, &account_pager);
}

void account_disconnect(void *context, const struct http_request *request,
                        struct http_response *response)
{
    struct page_request page;
    if (guard_authorize(&page, context, request, response))
        connections_disconnect(&page, page.user, view_in_list(&page, &account_pager, "/account"));
}

/* Returns NULL, or what is wrong. The token is refused unless it can have every scope requested. */
static const char *read_token(struct page_request *page, const struct service *service,
                              struct personal_token *token)
{
    scope_set allowed = page_request_allowed_scopes(page, service);
    if (!allowed)
        return "your account may use no such service; ask an administrator for access";
    if (service->require_dpop)
        return "this service takes no personal tokens, since it requires DPoP";
    struct strings asked = form_values(page->arena, &page->form, "scope");
    scope_set scopes = 0;
    for (size_t i = 0; i < asked.count; i++) {
        scope_set scope = scope_find(service, slice_of(asked.items[i]));
        if (!(scope & allowed))
            return "your account may not hold one of those scopes";
        scopes |= scope;
    }
    if (!scopes && service->members)
        return "tick at least one of the bundle's scopes";
    scopes = scopes ? scope_with_implied(service, scopes) : SCOPE_READ;
    int64_t days = view_field_number(page, "days");
    if (days < 1 || days > LONGEST_TOKEN_DAYS)
        return "a token lasts from 1 to 365 days";
    *token = (struct personal_token){
        .user_id = page->user->id,
        .service = service->name,
        .binding = service->binding,
        .scope = scope_names(page->arena, service, scopes),
        .label = view_field(page, "label"),
        .lifetime_seconds = days * 86400,
        .actor = page->user->name,
    };
    return personal_token_label_problem(token->label);
}

/* The reply to this POST is the only place where the token is ever shown. */
void account_create_token(void *context, const struct http_request *request,
                          struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    const char *name = view_field(&page, "service");
    const struct service *service = policy_service_named(request->policy, name);
    struct personal_token token = {0};
    const char *problem = read_token(&page, service, &token);
    if (problem) {
        page_set_text(page.values, "problem", problem);
        account_send(&page, 400);
        return;
    }
    enum store_result result = store_create_personal_token(page.authz->store, page.arena, &token);
    if (result == STORE_CONFLICT) {
        page_set_text(page.values, "problem",
                      arena_format(page.arena, "you have %d personal tokens; revoke one first",
                                   PERSONAL_TOKENS_PER_USER));
        account_send(&page, 409);
    } else if (guard_require_found(&page, result, "your account was disabled or removed")) {
        page_set_text(page.values, "new_token", token.text);
        page_set_text(page.values, "new_token_url", service->url);
        account_send(&page, 200);
    }
}
