#include "mcp/backend/channel/headers.h"

#include "mcp/param_headers.h"

#include <string.h>

#define HEADER_USER "X-Forwarded-User"
#define HEADER_ASSERTION "X-Postern-Assertion"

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

static void free_list(void *list)
{
    header_list_free(list);
}

bool header_source_init(struct header_source *source, struct arena *arena,
                        const struct channel_options *options, struct error *error)
{
    const struct backend_settings *settings = &options->service->backend;
    struct url url;
    if (!url_parse(arena, settings->url, &url))
        return error_set(error, "its url is malformed");
    *source = (struct header_source){.assertions = options->assertions, .url = url};
    source->target = (struct assertion_target){
        .issuer = arena_string(arena, options->policy->issuer),
        .audience = arena_format(arena, ASSERTION_AUDIENCE_PREFIX "%s%s", url_origin(arena, &url),
                                 url.path),
        .service = arena_string(arena, options->service->name),
    };
    arena_defer(arena, free_list, &source->configured);
    const char *user = options->principal ? options->principal->user_name : NULL;
    for (size_t i = 0; i < settings->header_count; i++) {
        const char *name = settings->headers[i].name;
        const char *value =
            user_pair_expand(arena, settings, &settings->headers[i], user, options->secrets);
        if (!header_can_hold(name) || (value && !header_can_hold(value)))
            return error_set(error, "its header %s holds a control character", name);
        if (slice_is_caseless(slice_of(name), "Cookie"))
            source->cookies = value;
        else if (!is_reserved(name))
            header_list_add(&source->configured, name, value ? value : "");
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
    for (const struct curl_slist *line = source->configured.first; line; line = line->next) {
        if (holds_last_word(text, line->data))
            return true;
    }
    return holds_a_value(text, source->cookies, ';', CREDENTIAL_BYTES_MIN) ||
           holds_a_value(text, source->url.query, '&', CREDENTIAL_BYTES_MIN) ||
           holds_a_value(text, source->url.path, '/', PATH_KEY_BYTES_MIN);
}

struct header_list headers_new(const struct header_source *source,
                               const struct principal *principal)
{
    struct header_list headers = header_list_copy(&source->configured);
    header_list_omit(&headers, "Expect"); /* waiting for "100 Continue" only costs time */
    if (principal)
        header_list_add(&headers, HEADER_USER, principal_name(&headers.arena, principal));
    header_list_add(&headers, HEADER_ASSERTION,
                    assertions_get(source->assertions, &source->target, principal));
    return headers;
}

static void add_parameters(struct header_list *headers, const struct message_info *info)
{
    struct arena *arena = &headers->arena;
    const char *name = span_text(arena, span_get(info->params, "name"));
    const struct catalogue_tool *tool = name ? catalogue_find_tool(info->catalogue, name) : NULL;
    struct param_header *param = NULL;
    if (!tool ||
        param_headers_read(arena, tool->definition, span_get(info->params, "arguments"), &param))
        return;
    for (; param; param = param->next)
        header_list_add(headers, param->header, param_header_encode(arena, param->value));
}

void headers_add_from_message(struct header_list *headers, const struct message_info *info)
{
    if (!info->method)
        return;
    const char *key = param_header_name_key(info->method);
    header_list_add(headers, "Mcp-Method", info->method);
    if (key)
        header_list_add(headers, "Mcp-Name",
                        param_header_encode(&headers->arena, span_get(info->params, key)));
    if (text_equal(info->method, "tools/call"))
        add_parameters(headers, info);
}
