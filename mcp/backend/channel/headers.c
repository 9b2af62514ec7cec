#include "mcp/backend/channel/headers.h"

#include "core/crypto/random.h"
#include "core/json/write.h"
#include "mcp/param_headers.h"

#include <string.h>

#define CREDENTIAL_BYTES_MIN 6
#define PATH_KEY_BYTES_MIN 16 /* a shorter segment is taken for a word */

/* A configuration that was written for a direct connection may set these; ours stand. */
static const char *const reserved[] = {
    HEADER_USER,      HEADER_ASSERTION,       "Accept",     "Content-Type",
    "Content-Length", "MCP-Protocol-Version", "Mcp-Method", "Mcp-Session-Id",
    "Mcp-Name",       "Last-Event-ID",
};

static bool is_reserved(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (slice_is_caseless(slice_of(name), reserved[i]))
            return true;
    }
    return false;
}

static bool fits_a_header(const char *text)
{
    for (; *text; text++) {
        if (((unsigned char)*text < ' ' && *text != '\t') || *text == 0x7f)
            return false;
    }
    return true;
}

/* libcurl takes "Name:" as an order to leave the header out, and sends "Name;" as an empty one. */
static const char *header_line(struct arena *arena, const char *name, const char *value)
{
    return *value ? arena_format(arena, "%s: %s", name, value) : arena_format(arena, "%s;", name);
}

bool header_source_init(struct header_source *source, struct arena *arena,
                        const struct channel_options *options, struct error *error)
{
    const struct backend_settings *settings = &options->service->backend;
    struct url url;
    if (!url_parse(arena, settings->url, &url))
        return error_set(error, "its url is malformed");
    const char **lines = arena_array(arena, settings->header_count, sizeof(*lines));
    *source = (struct header_source){
        .environment = options->environment,
        .issuer = arena_string(arena, options->policy->issuer),
        .audience = arena_format(arena, ASSERTION_AUDIENCE_PREFIX "%s%s", url_origin(arena, &url),
                                 url.path),
        .service = arena_string(arena, options->service->name),
        .configured.items = lines,
        .url = url,
    };
    const char *user = options->principal ? options->principal->user_name : NULL;
    for (size_t i = 0; i < settings->header_count; i++) {
        const char *name = settings->headers[i].name;
        const char *value =
            user_pair_expand(arena, settings, &settings->headers[i], user, options->secrets);
        const char *line = header_line(arena, name, value ? value : "");
        if (!fits_a_header(line))
            return error_set(error, "its header %s holds a control character", name);
        if (slice_is_caseless(slice_of(name), "Cookie"))
            source->cookies = value;
        else if (!is_reserved(name))
            lines[source->configured.count++] = line;
    }
    return true;
}

static bool holds_last_word(struct slice text, const char *line)
{
    const char *word = line + strlen(line);
    while (word > line && word[-1] != ' ')
        word--;
    return strlen(word) >= CREDENTIAL_BYTES_MIN &&
           memmem(text.data, text.length, word, strlen(word));
}

/* `list` is made of VALUE or NAME=VALUE, and may be NULL. */
static bool holds_a_value(struct slice text, const char *list, char separator, size_t bytes_min)
{
    struct slice rest = slice_of(list);
    for (struct slice value; slice_next(&rest, separator, &value);) {
        while (slice_ends_with(value, "=")) /* the padding of Base64 */
            value.length--;
        struct slice name = SLICE_ABSENT;
        slice_next(&value, '=', &name);
        value = slice_trim(value.data ? value : name);
        if (value.length >= bytes_min && memmem(text.data, text.length, value.data, value.length))
            return true;
    }
    return false;
}

bool header_source_is_quoted(const struct header_source *source, struct slice text)
{
    for (size_t i = 0; i < source->configured.count; i++) {
        if (holds_last_word(text, source->configured.items[i]))
            return true;
    }
    return holds_a_value(text, source->cookies, ';', CREDENTIAL_BYTES_MIN) ||
           holds_a_value(text, source->url.query, '&', CREDENTIAL_BYTES_MIN) ||
           holds_a_value(text, source->url.path, '/', PATH_KEY_BYTES_MIN);
}

void headers_add(struct curl_slist **headers, const char *name, const char *value)
{
    struct arena arena = {0};
    if (value && fits_a_header(value))
        *headers = memory_check(curl_slist_append(*headers, header_line(&arena, name, value)));
    arena_free(&arena);
}

static void write_caller(struct buffer *claims, const struct principal *principal)
{
    write_text(claims, "preferred_username", principal->user_name);
    write_text(claims, "azp", principal->client_id);
    if (!principal->user_id)
        return;
    write_array(claims, "groups");
    for (size_t i = 0; i < principal->groups.count; i++)
        write_text(claims, NULL, principal->groups.items[i]);
    write_array_end(claims);
}

static const char *sign_assertion(struct arena *arena, const struct header_source *source,
                                  const struct principal *principal)
{
    if (!source->issuer || !source->audience)
        return NULL;
    int64_t now = clock_seconds(source->environment->clock);
    struct buffer claims = {0};
    write_object(&claims, NULL);
    write_text(&claims, "iss", source->issuer);
    write_text(&claims, "aud", source->audience);
    write_text(&claims, "sub", principal ? principal_subject(arena, principal) : "postern");
    write_integer(&claims, "iat", now);
    write_integer(&claims, "exp", now + ASSERTION_SECONDS);
    write_text(&claims, "jti", random_id(arena, ""));
    write_text(&claims, "service", source->service);
    if (principal)
        write_caller(&claims, principal);
    write_object_end(&claims);
    struct signed_token assertion = keyring_sign_at_once(source->environment->keyring, arena,
                                                         ASSERTION_TYPE, buffer_slice(&claims));
    buffer_free(&claims);
    return assertion.text;
}

struct curl_slist *headers_new(const struct header_source *source,
                               const struct principal *principal)
{
    /* Waiting for "100 Continue" only costs time. */
    struct curl_slist *headers = memory_check(curl_slist_append(NULL, "Expect:"));
    for (size_t i = 0; i < source->configured.count; i++)
        headers = memory_check(curl_slist_append(headers, source->configured.items[i]));

    struct arena arena = {0};
    headers_add(&headers, HEADER_USER, principal ? principal_name(&arena, principal) : NULL);
    headers_add(&headers, HEADER_ASSERTION, sign_assertion(&arena, source, principal));
    arena_free(&arena);
    return headers;
}

static void add_parameters(struct arena *arena, struct curl_slist **headers,
                           const struct message_info *info)
{
    const char *name = span_text(arena, span_get(info->params, "name"));
    const struct catalogue_tool *tool = name ? catalogue_find_tool(info->catalogue, name) : NULL;
    struct param_header *param = NULL;
    if (!tool ||
        param_headers_read(arena, tool->definition, span_get(info->params, "arguments"), &param))
        return;
    for (; param; param = param->next)
        headers_add(headers, param->header, param_header_encode(arena, param->value));
}

void headers_add_from_message(struct curl_slist **headers, const struct message_info *info)
{
    if (!info->method)
        return;
    struct arena arena = {0};
    const char *key = param_header_name_key(info->method);
    headers_add(headers, "Mcp-Method", info->method);
    if (key)
        headers_add(headers, "Mcp-Name", param_header_encode(&arena, span_get(info->params, key)));
    if (text_equal(info->method, "tools/call"))
        add_parameters(&arena, headers, info);
    arena_free(&arena);
}
