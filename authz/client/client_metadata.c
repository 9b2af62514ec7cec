#include "authz/client/client_metadata.h"

#include "authz/client/redirect_uri.h"
#include "core/base/json.h"
#include "core/crypto/jwk.h"
#include "core/crypto/random.h"

#include <stdlib.h>
#include <string.h>

#define NAME_CHARACTERS_MAX 80
#define REDIRECT_URIS_MAX 32
#define METADATA_BYTES_MAX 16384

struct review {
    struct arena *arena;
    enum client_kind kind;
    json_t *given; /* known members that are not empty, each of the right type */
    json_t *effective;
    bool redirects; /* false for a client that has only the device grant */
};

enum member_type {
    MEMBER_TEXT,
    MEMBER_LINK, /* text that is dropped unless it is a web URL */
    MEMBER_LIST,
    MEMBER_OBJECT,
    MEMBER_FLAG,
};

static const struct member {
    const char *name;
    enum member_type type;
    bool echoed; /* is kept as it came */
} members[] = {
    {"client_name", MEMBER_TEXT, false},
    {"redirect_uris", MEMBER_LIST, false},
    {"grant_types", MEMBER_LIST, false},
    {"response_types", MEMBER_LIST, false},
    {"token_endpoint_auth_method", MEMBER_TEXT, false},
    {"token_endpoint_auth_methods_supported", MEMBER_LIST, false},
    {"jwks", MEMBER_OBJECT, false},
    {"jwks_uri", MEMBER_TEXT, false},
    {"dpop_bound_access_tokens", MEMBER_FLAG, true},
    {"require_pushed_authorization_requests", MEMBER_FLAG, true},
    {"scope", MEMBER_TEXT, true},
    {"application_type", MEMBER_TEXT, true},
    {"client_uri", MEMBER_LINK, true},
    {"logo_uri", MEMBER_LINK, true},
    {"tos_uri", MEMBER_LINK, true},
    {"policy_uri", MEMBER_LINK, true},
    {"contacts", MEMBER_LIST, true},
    {"software_id", MEMBER_TEXT, true},
    {"software_version", MEMBER_TEXT, true},
};

struct strings client_metadata_list(struct arena *arena, const json_t *metadata, const char *name)
{
    const json_t *array = json_object_get(metadata, name);
    const char **items = arena_array(arena, json_array_size(array), sizeof *items);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (json_is_string(json_array_get(array, i)))
            items[count++] = json_string_value(json_array_get(array, i));
    }
    return (struct strings){items, count};
}

static bool is_empty(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_string(value) && !json_string_length(value)) ||
           (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value));
}

/* NULL if the member has the right type; otherwise that type, in words. */
static const char *type_wanted(struct arena *arena, const json_t *given,
                               const struct member *member)
{
    const json_t *value = json_object_get(given, member->name);
    if (member->type == MEMBER_OBJECT)
        return json_is_object(value) ? NULL : "an object";
    if (member->type == MEMBER_FLAG)
        return json_is_boolean(value) ? NULL : "true or false";
    if (member->type != MEMBER_LIST)
        return json_is_string(value) ? NULL : "a string";
    size_t strings = client_metadata_list(arena, given, member->name).count;
    return json_is_array(value) && strings == json_array_size(value) ? NULL : "an array of strings";
}

static bool is_web_url(struct arena *arena, const char *text)
{
    struct url url;
    return url_parse(arena, text, &url) &&
           (text_equal(url.scheme, "https") || text_equal(url.scheme, "http"));
}

static struct oauth_error read_members(struct review *review, const json_t *given)
{
    for (const struct member *member = members; member < members + COUNT_OF(members); member++) {
        const json_t *value = json_object_get(given, member->name);
        if (is_empty(value))
            continue;
        const char *wanted = type_wanted(review->arena, given, member);
        if (wanted)
            return invalid_client_metadata(
                arena_format(review->arena, "%s must be %s", member->name, wanted));
        if (member->type == MEMBER_LINK && !is_web_url(review->arena, json_string_value(value)))
            continue;
        json_object_set_new(member->echoed ? review->effective : review->given, member->name,
                            json_deep_copy(value));
    }
    return OAUTH_OK;
}

/* A name is shown to people, so it loses whatever could hide or reorder the text around it. */
static struct oauth_error review_name(struct review *review)
{
    struct slice rest = slice_of(json_member_text(review->given, "client_name"));
    struct buffer name = {0};
    uint32_t character;
    for (size_t count = 0; count < NAME_CHARACTERS_MAX && utf8_next(&rest, &character); count++) {
        if (character == '\n' || character == '\t')
            character = ' ';
        if (!text_character_is_hidden(character))
            utf8_append(&name, character);
    }
    struct slice kept = slice_trim(buffer_slice(&name));
    if (kept.length)
        json_object_set_new(review->effective, "client_name", json_stringn(kept.data, kept.length));
    buffer_free(&name);
    if (!kept.length && review->kind == CLIENT_CIMD)
        return invalid_client_metadata("client_name is missing");
    return OAUTH_OK;
}

/*
 * An unusable URI is dropped, so that the client keeps its others. For a client that an
 * administrator adds, it is an error.
 */
static struct oauth_error review_redirect_uris(struct review *review)
{
    struct strings uris = client_metadata_list(review->arena, review->given, "redirect_uris");
    if (uris.count > REDIRECT_URIS_MAX)
        return invalid_redirect_uri("redirect_uris may list at most 32 URIs");
    json_t *usable = json_array();
    json_object_set_new(review->effective, "redirect_uris", usable);
    if (!review->redirects)
        return OAUTH_OK;
    const char *problem = NULL;
    for (size_t i = 0; i < uris.count; i++) {
        struct redirect_target target = redirect_uri_inspect(review->arena, uris.items[i]);
        if (target.kind != REDIRECT_UNUSABLE)
            json_array_append_new(usable, json_string(uris.items[i]));
        else if (!problem)
            problem = arena_format(review->arena, "%.200s cannot be a redirect URI: %s",
                                   uris.items[i], target.problem);
    }
    if (review->kind == CLIENT_PREREGISTERED)
        return problem ? invalid_redirect_uri(problem) : OAUTH_OK;
    if (json_array_size(usable) == 0)
        return invalid_redirect_uri(problem ? problem : "redirect_uris must list at least one URI");
    return OAUTH_OK;
}

static bool asks_for(struct review *review, const char *list, const char *value)
{
    struct strings listed = client_metadata_list(review->arena, review->given, list);
    return listed.count == 0 || strings_contain(listed, value);
}

/* A client cannot ask for client_credentials. Only `postern client add --service` gives it. */
static struct oauth_error review_grant_types(struct review *review)
{
    bool is_device = strings_contain(
        client_metadata_list(review->arena, review->given, "grant_types"), DEVICE_CODE_GRANT);
    review->redirects = asks_for(review, "grant_types", "authorization_code");
    if (!review->redirects && !is_device)
        return invalid_client_metadata("grant_types must include authorization_code");
    if (review->redirects && !asks_for(review, "response_types", "code"))
        return invalid_client_metadata("response_types must include code");
    const char *code = review->redirects ? "authorization_code" : NULL;
    const char *refresh = asks_for(review, "grant_types", "refresh_token") ? "refresh_token" : NULL;
    json_object_set_new(review->effective, "grant_types",
                        json_pack("[s*s*s*]", code, refresh, is_device ? DEVICE_CODE_GRANT : NULL));
    json_object_set_new(review->effective, "response_types",
                        json_pack("[s*]", code ? "code" : NULL));
    return OAUTH_OK;
}

static struct oauth_error review_keys(struct review *review)
{
    const json_t *set = json_object_get(review->given, "jwks");
    const char *uri = json_member_text(review->given, "jwks_uri");
    if (set && uri)
        return invalid_client_metadata("give jwks or jwks_uri, not both");
    if (set) {
        json_t *accepted;
        const char *problem = jwk_set_accept(review->arena, set, JWK_CLIENT_KEYS_MAX, &accepted);
        if (problem)
            return invalid_client_metadata(arena_format(review->arena, "jwks: %s", problem));
        json_object_set(review->effective, "jwks", accepted);
        return OAUTH_OK;
    }
    struct url url;
    if (!uri)
        return invalid_client_metadata("private_key_jwt needs jwks or jwks_uri");
    if (!url_parse(review->arena, uri, &url) || !text_equal(url.scheme, "https") ||
        url.has_userinfo)
        return invalid_client_metadata("jwks_uri must be an https URL with no user name");
    json_object_set_new(review->effective, "jwks_uri", json_string(uri));
    return OAUTH_OK;
}

static bool is_secret_method(const char *method)
{
    return text_equal(method, "client_secret_basic") || text_equal(method, "client_secret_post");
}

static struct oauth_error review_registered_method(struct review *review)
{
    const char *method = json_member_text(review->given, "token_endpoint_auth_method");
    if (!method)
        method = "client_secret_basic";
    json_object_set_new(review->effective, "token_endpoint_auth_method", json_string(method));
    if (text_equal(method, "private_key_jwt"))
        return review_keys(review);
    if (!text_equal(method, "none") && !is_secret_method(method))
        return invalid_client_metadata("token_endpoint_auth_method must be none, "
                                       "client_secret_basic, client_secret_post or "
                                       "private_key_jwt");
    return OAUTH_OK;
}

/*
 * A document may offer several methods. One that offers both takes effect as "none" with keys,
 * which lets the client choose on each request.
 */
static struct oauth_error review_published_methods(struct review *review)
{
    const char *single = json_member_text(review->given, "token_endpoint_auth_method");
    struct strings listed =
        client_metadata_list(review->arena, review->given, "token_endpoint_auth_methods_supported");
    bool signs =
        text_equal(single, "private_key_jwt") || strings_contain(listed, "private_key_jwt");
    bool is_public = text_equal(single, "none") || strings_contain(listed, "none") ||
                     (!single && listed.count == 0);
    if (single && slice_starts_with(slice_of(single), "client_secret_"))
        return invalid_client_metadata("a published client can have no shared secret");
    if (!signs && !is_public)
        return invalid_client_metadata("it offers neither none nor private_key_jwt");
    json_object_set_new(review->effective, "token_endpoint_auth_method",
                        json_string(is_public ? "none" : "private_key_jwt"));
    /* With no usable key, a client that is also public loses only its assertions. */
    struct oauth_error error = signs ? review_keys(review) : OAUTH_OK;
    return is_public ? OAUTH_OK : error;
}

static struct oauth_error review_authentication(struct review *review)
{
    return review->kind == CLIENT_CIMD ? review_published_methods(review)
                                       : review_registered_method(review);
}

static struct oauth_error review_size(struct review *review)
{
    if (json_dumpb(review->effective, NULL, 0, JSON_COMPACT) > METADATA_BYTES_MAX)
        return invalid_client_metadata("the metadata is larger than 16 KB");
    return OAUTH_OK;
}

struct oauth_error client_metadata_accept(struct arena *arena, const json_t *given,
                                          enum client_kind kind, json_t **effective)
{
    static struct oauth_error (*const rules[])(struct review *) = {
        review_name, review_grant_types, review_redirect_uris, review_authentication, review_size,
    };
    struct review review = {
        .arena = arena,
        .kind = kind,
        .given = arena_json(arena, json_object()),
        .effective = arena_json(arena, json_object()),
    };
    struct oauth_error error = read_members(&review, given);
    for (size_t i = 0; i < COUNT_OF(rules) && !error.code; i++)
        error = rules[i](&review);
    *effective = review.effective;
    return error;
}

bool client_metadata_needs_secret(const json_t *effective)
{
    return is_secret_method(json_member_text(effective, "token_endpoint_auth_method"));
}

bool client_metadata_is_device(struct strings grant_types, enum client_kind kind)
{
    return kind == CLIENT_PREREGISTERED && strings_contain(grant_types, DEVICE_CODE_GRANT);
}

void client_metadata_store(struct arena *arena, const json_t *effective,
                           struct stored_client *client)
{
    client->metadata = json_text(arena, effective, JSON_COMPACT);
    client->name = json_member_text(effective, "client_name");
}

const char *client_secret_new(struct arena *arena, const char *prefix, const struct digest **hash)
{
    const char *secret = random_secret(arena, prefix);
    struct digest *digest = arena_new(arena, sizeof *digest);
    *digest = digest_of(slice_of(secret));
    *hash = digest;
    return secret;
}
