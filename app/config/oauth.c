#include "app/config/oauth.h"

#include "core/base/memory.h"
#include "core/policy/issuer.h"
#include "upstream/challenge.h"

struct oauth_draft {
    struct expansion *expansion;
    struct upstream_oauth oauth;
};

#define AT(member) offsetof(struct oauth_draft, oauth.member)

/* The settings that may hold variables are read once the table has been filled. */
static const struct {
    const char *key;
    size_t offset;
    bool is_url;
} texts[] = {
    {"clientId", AT(client_id), false},
    {"clientSecret", AT(client_secret), false},
    {"issuer", AT(issuer), true},
    {"authServerMetadataUrl", AT(metadata_url), true},
    {"authorizationUrl", AT(authorization_url), true},
    {"tokenUrl", AT(token_url), true},
    {"registrationUrl", AT(registration_url), true},
};

static bool read_scopes(struct reader *reader, const struct item *item, void *target)
{
    struct strings words;
    if (!read_words(reader, item, &words))
        return false;
    for (size_t i = 0; i < words.count; i++)
        if (!scope_union(reader->arena, words.items[i], NULL))
            return reader_fail(reader, item->value, "\"%s\" cannot be a scope", words.items[i]);
    *(struct strings *)target = words;
    return true;
}

static bool read_audiences(struct reader *reader, const struct item *item, void *target)
{
    struct strings listed;
    if (!read_strings(reader, item, &listed))
        return false;
    *(const char **)target = listed.count ? strings_join(reader->arena, listed, " ") : NULL;
    return true;
}

static bool read_method(struct reader *reader, const struct item *item, void *target)
{
    return reader_choose(reader, item, "client_secret_basic client_secret_post", &(size_t){0}) &&
           read_text(reader, item, target);
}

static bool ignore_callback(struct reader *reader, const struct item *item, void *target)
{
    (void)target;
    reader_warn(reader, item->key,
                "\"%s\" is ignored: the upstream must allow the redirect URI that is postern's "
                "public URL followed by " CONNECT_CALLBACK_PATH,
                item->name);
    return true;
}

static bool ignore_parameter(struct reader *reader, const struct item *item, void *target)
{
    (void)target;
    reader_warn(reader, item->key, "\"%s\" is ignored: a token goes only in the header",
                item->name);
    return true;
}

static bool refuse_managed(struct reader *reader, const struct item *item, void *target)
{
    (void)target;
    return span_type(item->value) == SPAN_FALSE ||
           reader_fail(reader, item->key,
                       "\"%s\" asks for tokens from an identity provider, and postern logs each "
                       "user in at the upstream itself; remove it",
                       item->name);
}

static const struct setting settings[] = {
    {"clientId", read_elsewhere, 0},
    {"clientSecret", read_elsewhere, 0},
    {"scopes", read_scopes, AT(scopes)},
    {"issuer", read_elsewhere, 0},
    {"tokenEndpointAuthMethod", read_method, AT(auth_method)},
    {"register", read_boolean, AT(registers)},
    /* Claude Code */
    {"authServerMetadataUrl", read_elsewhere, 0},
    {"callbackPort", ignore_callback, 0},
    {"xaa", refuse_managed, 0},
    /* VS Code */
    {"enterpriseManaged", refuse_managed, 0},
    /* Gemini CLI */
    {"enabled", read_boolean, AT(enabled)},
    {"authorizationUrl", read_elsewhere, 0},
    {"tokenUrl", read_elsewhere, 0},
    {"registrationUrl", read_elsewhere, 0},
    {"audiences", read_audiences, AT(audience)},
    {"redirectUri", ignore_callback, 0},
    {"tokenParamName", ignore_parameter, 0},
    /* OpenCode */
    {"scope", read_scopes, AT(scopes)},
    {0},
};

static bool read_texts(struct reader *reader, const struct item *object, struct oauth_draft *draft)
{
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char **text = (const char **)((char *)draft + texts[i].offset);
        struct item item = item_member(object->value, texts[i].key);
        if (!item.name || span_is(item.value, ""))
            continue;
        if (!read_expanded(reader, &item, draft->expansion, text))
            return false;
        if (texts[i].is_url && !draft->expansion->problem &&
            !endpoint_url_parse(reader->arena, *text, &(struct url){0}))
            return reader_fail(reader, item.value, "\"%s\" must be an https URL", item.name);
        if (!**text)
            *text = NULL;
    }
    return true;
}

static const char *contradiction_in(const struct upstream_oauth *oauth)
{
    if (oauth->client_secret && !oauth->client_id)
        return "\"clientSecret\" needs \"clientId\"";
    if (oauth->auth_method && !oauth->client_secret)
        return "\"tokenEndpointAuthMethod\" needs \"clientSecret\"";
    if (oauth->registers && oauth->client_id)
        return "\"register\" has no use with \"clientId\"; remove one of the two";
    if (!oauth->authorization_url != !oauth->token_url)
        return "give both \"authorizationUrl\" and \"tokenUrl\", or neither to have them "
               "discovered";
    return NULL;
}

static bool check_fits(struct reader *reader, const struct item *item,
                       const struct backend_settings *backend)
{
    if (backend->kind != BACKEND_HTTP)
        return reader_fail(reader, item->key, "\"oauth\" goes with \"url\"");
    struct url url;
    if (url_parse(reader->arena, backend->url, &url) && (url.has_userinfo || url.has_fragment))
        return reader_fail(reader, item->key,
                           "with \"oauth\", the \"url\" can have no user, password or fragment");
    for (size_t i = 0; i < backend->header_count; i++)
        if (slice_is_caseless(slice_of(backend->headers[i].name), "Authorization"))
            return reader_fail(reader, item->key,
                               "\"oauth\" sets the header Authorization; remove one of the two");
    return true;
}

bool oauth_read(struct reader *reader, const struct item *item, struct expansion *expansion,
                struct backend_settings *backend)
{
    struct oauth_draft draft = {.expansion = expansion, .oauth.enabled = true};
    enum span_type type = span_type(item->value);
    if (type != SPAN_TRUE && type != SPAN_OBJECT)
        return reader_fail(reader, item->value,
                           "\"oauth\" is true, or an object with \"clientId\", \"clientSecret\" or "
                           "\"scopes\"");
    if (type == SPAN_OBJECT && !reader_fill(reader, item, settings, &draft, "\"oauth\""))
        return false;
    if (!draft.oauth.enabled)
        return true;
    if (!check_fits(reader, item, backend) || !read_texts(reader, item, &draft))
        return false;
    backend->connection.oauth = draft.oauth;
    const char *problem = expansion->problem ? NULL : contradiction_in(&draft.oauth);
    return !problem || reader_fail(reader, item->key, "in \"oauth\", %s", problem);
}
