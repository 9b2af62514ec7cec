#include "authz/authorize/connect_step.h"

#include "authz/connect/needed.h"
#include "core/policy/scope.h"

#define PURPOSE "allowed before connecting"

static struct slice binding_of(const struct page_request *page,
                               const struct authorization *authorization)
{
    return slice_of(arena_format(page->arena, "%s %s %s", page->user->id, authorization->id,
                                 authorization->service->binding));
}

/* A remembered consent is not carried: it is looked up again. */
static const char *resume_url(const struct page_request *page,
                              const struct authorization *authorization,
                              const struct approval *approval)
{
    struct arena *arena = page->arena;
    const char *url = authorization_resume_path(page, authorization);
    if (approval->remembered)
        return url;
    const char *answer = arena_format(arena, "%s\n%s", approval->scope, approval->withdrawn);
    return arena_format(arena, "%s&allowed=%s", url,
                        seal(page->authz->sealer, arena, PURPOSE, binding_of(page, authorization),
                             slice_of(answer)));
}

bool connect_step_begin(struct page_request *page, const struct consent *consent,
                        const struct approval *approval)
{
    const struct authorization *authorization = consent->authorization;
    const struct service *service = authorization->service;
    scope_set scopes = scope_parse(service, approval->scope);
    if (authorization->prompt & PROMPT_NONE || form_value(&page->form, "skip") ||
        !connect_services_of(page->arena, service, scopes).count)
        return false;
    const char *url =
        connect_url_for_missing(page, service, scopes, resume_url(page, authorization, approval));
    if (url)
        http_redirect(page->response, url);
    return url != NULL;
}

scope_set connect_step_answer(const struct page_request *page, const struct consent *consent,
                              const char **withdrawn)
{
    const struct authorization *authorization = consent->authorization;
    const char *sealed = form_value(&page->form, "allowed");
    if (!sealed)
        return 0;
    struct slice rest = unseal(page->authz->sealer, page->arena, PURPOSE,
                               binding_of(page, authorization), slice_of(sealed));
    struct slice scope;
    if (!slice_next(&rest, '\n', &scope))
        return 0;
    *withdrawn = rest.data;
    return consent_limit(consent,
                         scope_parse(authorization->service, arena_text(page->arena, scope)));
}
