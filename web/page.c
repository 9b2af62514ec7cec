#include "web/page.h"

#include "core/base/encoding.h"
#include "core/crypto/digest.h"
#include "web/template.h"

#include <string.h>

static json_t *text_value(const char *text)
{
    if (!text)
        return json_null();
    if (text_is_valid(slice_of(text)))
        return memory_check(json_string(text));
    struct buffer visible = {0};
    text_append_visible(&visible, slice_of(text));
    json_t *value = memory_check(json_string(buffer_text(&visible)));
    buffer_free(&visible);
    return value;
}

void page_set_text(json_t *values, const char *name, const char *text)
{
    json_object_set_new(values, name, text_value(text));
}

void page_set_flag(json_t *values, const char *name, bool flag)
{
    json_object_set_new(values, name, json_boolean(flag));
}

void page_set_number(json_t *values, const char *name, int64_t number)
{
    json_object_set_new(values, name, json_integer(number));
}

json_t *page_add_item(json_t *values, const char *name)
{
    if (!json_object_get(values, name))
        json_object_set_new(values, name, memory_check(json_array()));
    json_t *item = memory_check(json_object());
    json_array_append_new(json_object_get(values, name), item);
    return item;
}

json_t *page_values(const struct http_request *request)
{
    json_t *values = arena_json(request->arena, memory_check(json_object()));
    const char *authority = strstr(request->policy->issuer, "://");
    page_set_text(values, "host", authority ? authority + strlen("://") : NULL);
    return values;
}

static const char *hash_source(struct arena *arena, const char *template_name)
{
    struct digest hash = digest_of(template_source(&embedded_templates, slice_of(template_name)));
    struct buffer encoded = {0};
    base64_encode(&encoded, digest_slice(&hash));
    const char *source = arena_format(arena, "'sha256-%s'", buffer_text(&encoded));
    buffer_free(&encoded);
    return source;
}

/*
 * A page may load nothing. Its one style sheet, and its script if it has one, are inline and named
 * by their hashes. There is no form-action, because Chromium applies that to every redirect that
 * follows a form, and a client's callback may redirect anywhere.
 */
static const char *content_security_policy(struct arena *arena, const char *script)
{
    const char *policy = arena_format(arena,
                                      "default-src 'none'; style-src %s; img-src data:; "
                                      "base-uri 'none'; frame-ancestors 'none'",
                                      hash_source(arena, "style.css"));
    return script ? arena_format(arena, "%s; script-src %s", policy, hash_source(arena, script))
                  : policy;
}

/*
 * Cross-Origin-Opener-Policy would cut a login pop-up off from the client that opened it, and
 * "no-referrer" would make our own forms send "Origin: null".
 */
static void add_security_headers(struct http_response *response, const char *script)
{
    http_add_header(response, "Content-Security-Policy",
                    content_security_policy(response->arena, script));
    http_add_header(response, "X-Frame-Options", "DENY");
    http_add_header(response, "Referrer-Policy", "same-origin");
}

void page_send(struct http_response *response, unsigned status, const char *template_name,
               const json_t *values)
{
    page_send_with_script(response, status, template_name, values, NULL);
}

void page_send_with_script(struct http_response *response, unsigned status,
                           const char *template_name, const json_t *values, const char *script)
{
    struct buffer html = {0};
    if (template_render(&html, &embedded_templates, template_name, values)) {
        add_security_headers(response, script);
        http_send(response, status, "text/html; charset=utf-8", buffer_slice(&html));
    } else {
        http_send_error(response, 500, "server_error",
                        arena_format(response->arena, "template %s is broken", template_name));
    }
    buffer_free(&html);
}

static const char *error_title(unsigned status)
{
    switch (status) {
    case 403:
        return "This is not allowed";
    case 404:
        return "There is no such page";
    case 503:
        return "The server is busy";
    default:
        return status >= 500 ? "Something went wrong" : "This request cannot be used";
    }
}

void page_send_error_with(struct http_response *response, unsigned status, const char *code,
                          const char *description, json_t *values)
{
    if (!json_object_get(values, "title"))
        page_set_text(values, "title", error_title(status));
    page_set_text(values, "code", code);
    page_set_text(values, "description", description);
    http_note_problem(response, code, description);
    page_send(response, status, "error.html", values);
}

void page_send_error(const struct http_request *request, struct http_response *response,
                     unsigned status, const char *code, const char *description)
{
    page_send_error_with(response, status, code, description, page_values(request));
}

void page_send_unavailable(const struct http_request *request, struct http_response *response)
{
    http_add_header(response, "Retry-After", "5");
    page_send_error(request, response, 503, "temporarily_unavailable",
                    "the database cannot answer; try again in a moment");
}
