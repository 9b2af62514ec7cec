/* An authorization request between two pages: its members as a JSON array, sealed. */
#include "authz/authorize/authorization.h"
#include "core/base/json.h"
#include "core/crypto/random.h"

#include "authz/authorize/device_answer.h"

#define PURPOSE "pending authorization"

enum member {
    MEMBER_CLIENT_ID,
    MEMBER_CLIENT_NAME,
    MEMBER_REDIRECT_URI,
    MEMBER_STATE,
    MEMBER_CHALLENGE,
    MEMBER_SCOPE,
    MEMBER_SERVICE,
    MEMBER_BINDING,
    MEMBER_PROMPT,
    MEMBER_SIGNED_IN_AFTER_MS,
    MEMBER_MAX_AGE,
    MEMBER_EXPIRES_AT,
    MEMBER_ID,
    MEMBER_EXCUSED_USER_ID,
    MEMBER_USER_CODE,
    MEMBER_DPOP_JKT,
    MEMBER_IS_PUSHED,
    MEMBER_ENTERED_BY,
};

static json_t *members_of(struct arena *arena, const char *text)
{
    return text ? arena_json(arena, json_loads(text, 0, NULL)) : NULL;
}

static const char *seal_text(const struct page_request *page, const char *text)
{
    return seal(page->authz->sealer, page->arena, PURPOSE, SLICE_ABSENT, slice_of(text));
}

/* NULL if `sealed` is NULL or was altered. */
static const char *unseal_text(const struct page_request *page, const char *sealed)
{
    return unseal(page->authz->sealer, page->arena, PURPOSE, SLICE_ABSENT, slice_of(sealed)).data;
}

const char *authorization_to_text(struct arena *arena, const struct authorization *authorization)
{
    const struct service *service = authorization->service;
    json_t *members = memory_check(json_pack(
        "[s s? s? s? s? s? s? s? i I I I s? s? s? s? b s?]", authorization->client.id,
        authorization->client.name, authorization->redirect_uri, authorization->state,
        authorization->challenge, authorization->scope, service ? service->name : NULL,
        service ? service->binding : NULL, authorization->prompt,
        (json_int_t)authorization->freshness.signed_in_after_ms,
        (json_int_t)authorization->freshness.max_age, (json_int_t)authorization->expires_at,
        authorization->id, authorization->excused_user_id, authorization->user_code,
        authorization->dpop_jkt, authorization->is_pushed, authorization->entered_by));
    return json_text(arena, arena_json(arena, members), JSON_COMPACT);
}

const char *authorization_seal(const struct page_request *page,
                               const struct authorization *authorization)
{
    return seal_text(page, authorization_to_text(page->arena, authorization));
}

const char *authorization_resume_path(const struct page_request *page,
                                      const struct authorization *authorization)
{
    return arena_format(page->arena, AUTHORIZATION_RESUME_PATH "%s",
                        authorization_seal(page, authorization));
}

static const char *text_at(const json_t *members, enum member member)
{
    return json_string_value(json_array_get(members, member));
}

static int64_t integer_at(const json_t *members, enum member member)
{
    return json_integer_value(json_array_get(members, member));
}

static struct freshness freshness_in(const json_t *members)
{
    return (struct freshness){integer_at(members, MEMBER_SIGNED_IN_AFTER_MS),
                              integer_at(members, MEMBER_MAX_AGE)};
}

static json_t *open_path(const struct page_request *page, const char *path)
{
    bool resumes = slice_starts_with(slice_of(path), AUTHORIZATION_RESUME_PATH);
    const char *sealed = resumes ? path + SLICE(AUTHORIZATION_RESUME_PATH).length : NULL;
    return members_of(page->arena, unseal_text(page, sealed));
}

struct freshness authorization_freshness(const struct page_request *page, const char *path)
{
    return freshness_in(open_path(page, path));
}

const char *authorization_excuse(const struct page_request *page, const char *path,
                                 const struct user *user)
{
    json_t *members = open_path(page, path);
    if (!members)
        return path;
    while (json_array_size(members) <= MEMBER_EXCUSED_USER_ID) /* version 0.1 sealed fewer */
        json_array_append_new(members, json_null());
    json_array_set_new(members, MEMBER_EXCUSED_USER_ID, json_string(user->id));
    return arena_format(page->arena, AUTHORIZATION_RESUME_PATH "%s",
                        seal_text(page, json_text(page->arena, members, JSON_COMPACT)));
}

static struct oauth_error find_service(const struct page_request *page, const json_t *members,
                                       struct authorization *authorization)
{
    const char *name = text_at(members, MEMBER_SERVICE);
    if (!name)
        return OAUTH_OK;
    const struct service *service = policy_service_named(page->request->policy, name);
    if (!service || !text_equal(service->binding, text_at(members, MEMBER_BINDING)))
        return invalid_target("the service has changed since this request was made");
    authorization->service = service;
    return OAUTH_OK;
}

struct oauth_error authorization_unseal(const struct page_request *page,
                                        struct authorization *authorization)
{
    const char *text = unseal_text(page, form_value(&page->form, "pending"));
    return authorization_from_text(page, text, authorization);
}

struct oauth_error authorization_from_text(const struct page_request *page, const char *text,
                                           struct authorization *authorization)
{
    const json_t *members = members_of(page->arena, text);
    const char *id = text_at(members, MEMBER_ID); /* version 0.1 sealed none */
    *authorization = (struct authorization){
        .id = id ? id : random_id(page->arena, ""),
        .state = text_at(members, MEMBER_STATE),
        .challenge = text_at(members, MEMBER_CHALLENGE),
        .dpop_jkt = text_at(members, MEMBER_DPOP_JKT),
        .is_pushed = json_is_true(json_array_get(members, MEMBER_IS_PUSHED)),
        .scope = text_at(members, MEMBER_SCOPE),
        .prompt = (int)integer_at(members, MEMBER_PROMPT),
        .freshness = freshness_in(members),
        .excused_user_id = text_at(members, MEMBER_EXCUSED_USER_ID),
        .expires_at = integer_at(members, MEMBER_EXPIRES_AT),
        .user_code = text_at(members, MEMBER_USER_CODE),
        .entered_by = text_at(members, MEMBER_ENTERED_BY),
    };
    if (!members)
        return invalid_request("the pending request is missing or was altered");
    if (authorization->expires_at <= clock_seconds(page->authz->clock))
        return invalid_request("this request waited too long; connect again from the app");

    const char *uri = text_at(members, MEMBER_REDIRECT_URI);
    struct client client;
    struct oauth_error error =
        client_resume(page->authz, page->request, text_at(members, MEMBER_CLIENT_ID), uri, &client);
    if (error.code)
        return error;
    /* A metadata document may change with every fetch, and its name must not change under the user.
     */
    if (client.kind == CLIENT_CIMD)
        client.name = text_at(members, MEMBER_CLIENT_NAME);
    authorization->client = client;
    error = authorization->user_code ? device_answer_load(page, authorization)
                                     : authorization_set_redirect(page->arena, authorization, uri);
    return error.code ? error : find_service(page, members, authorization);
}
