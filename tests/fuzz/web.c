/* Forms, headers and templates. */
#include "tests/fuzz/fuzz.h"
#include "upstream/challenge.h"
#include "web/fetch.h"
#include "web/form.h"
#include "web/server/inspect.h"
#include "web/template.h"

#include <curl/curl.h>
#include <string.h>
#include <strings.h>

/* Decodes with libcurl, as an independent reference. */
static struct slice unescape(struct arena *arena, struct slice encoded)
{
    char *spaced = arena_text(arena, encoded);
    for (char *at = spaced; (at = strchr(at, '+'));)
        *at = ' ';
    int length = 0;
    char *decoded = curl_easy_unescape(NULL, spaced, (int)encoded.length, &length);
    arena_defer(arena, curl_free, decoded);
    return (struct slice){decoded, (size_t)length};
}

static void require_fields(struct arena *arena, struct slice text, const struct form *form)
{
    size_t count = 0;
    struct slice value;
    struct slice name;
    while (slice_next(&text, '&', &value)) {
        if (!slice_next(&value, '=', &name) || !value.length)
            continue;
        REQUIRE(count < form->count);
        const struct form_field *field = &form->fields[count++];
        REQUIRE(slice_is(unescape(arena, name), field->name));
        REQUIRE(slice_is(unescape(arena, value), field->value));
        REQUIRE(text_is_valid(slice_of(field->name)) && text_is_valid(slice_of(field->value)));
    }
    REQUIRE(count == form->count);
}

void fuzz_form(struct arena *arena, struct slice input)
{
    struct form form;
    if (form_parse(arena, input, &form)) {
        REQUIRE(form.count == 0);
        return;
    }
    require_fields(arena, input, &form);
    struct buffer *url = fuzz_buffer(arena);
    bool repeats = false;
    for (const struct form_field *field = form.fields; field < form.fields + form.count; field++) {
        bool once = form_values(arena, &form, field->name).count == 1;
        REQUIRE(form_value(&form, field->name) == (once ? field->value : NULL));
        repeats |= !once;
        form_append_to_url(url, field->name, field->value);
    }
    REQUIRE(repeats == (form_repeated(&form, NULL) != NULL));
    REQUIRE(!strpbrk(buffer_text(url), " \r\n#\"<>"));
    require_fields(arena, slice_after(buffer_slice(url), 1), &form);
}

static const struct http_header *read_headers(struct arena *arena, struct slice rest)
{
    struct http_header *first = NULL;
    struct http_header **place = &first;
    struct slice value;
    struct slice name;
    while (slice_next(&rest, '\n', &value) && slice_next(&value, ':', &name) && value.data) {
        *place = arena_new(arena, sizeof **place);
        (*place)->name = arena_text(arena, name);
        (*place)->value = arena_text(arena, slice_trim(slice_of(arena_text(arena, value))));
        place = &(*place)->next;
    }
    return first;
}

static size_t count_headers(const struct http_request *request, const char *name, const char *part)
{
    size_t count = 0;
    for (const struct http_header *header = request->headers; header; header = header->next)
        count += strcasecmp(header->name, name) == 0 && strstr(header->value, part);
    return count;
}

static void check_framing(const struct http_request *request)
{
    int64_t length = -1;
    for (const struct http_header *header = request->headers; header; header = header->next)
        REQUIRE(!strpbrk(header->name, " \t\r") && !strchr(header->value, '\r'));
    REQUIRE(count_headers(request, "Host", "") <= 1);
    REQUIRE(count_headers(request, "Authorization", "") <= 1);
    if (!inspect_framing(request, &length))
        REQUIRE(length >= 0 && count_headers(request, "Content-Length", "") +
                                       count_headers(request, "Transfer-Encoding", "") <=
                                   1);
}

static bool names_us(const char *authority)
{
    static const char name[] = "postern.test";
    return strncasecmp(authority, name, strlen(name)) == 0 &&
           (!authority[strlen(name)] || strchr(":/", authority[strlen(name)])) &&
           !strchr(authority, '@');
}

static void check_origins(struct http_request *request)
{
    const char *origin = http_header(request, "Origin");
    if (!inspect_host(request))
        REQUIRE(names_us(http_header(request, "Host")) &&
                text_equal(request->base_url, request->policy->issuer));
    if (origin && !inspect_page_origin(request))
        REQUIRE(strncasecmp(origin, "https://", 8) == 0 && names_us(origin + 8));

    struct address stranger;
    struct address proxy;
    REQUIRE(address_parse(SLICE("192.0.2.1"), &stranger) &&
            address_parse(SLICE("10.0.0.1"), &proxy));
    struct address peer = inspect_peer(request, stranger);
    REQUIRE(memcmp(&peer, &stranger, sizeof peer) == 0);
    peer = inspect_peer(request, proxy);
    REQUIRE(memcmp(&peer, &proxy, sizeof peer) == 0 ||
            !address_ranges_contain(request->policy->trusted_proxies, &peer));
}

static void check_values(struct http_request *request)
{
    struct arena *arena = request->arena;
    const char *cookie = http_cookie(request, "id");
    REQUIRE(!cookie || (!strchr(cookie, ';') &&
                        count_headers(request, "Cookie", arena_format(arena, "id=%s", cookie))));
    const char *token = http_credentials(request, "Bearer");
    const char *authorization = http_header(request, "Authorization");
    REQUIRE(!token || (*token != ' ' && strncasecmp(authorization, "Bearer", 6) == 0 &&
                       slice_ends_with(slice_of(authorization), token)));
    if (http_has_content_type(request, "application/json"))
        REQUIRE(strncasecmp(http_header(request, "Content-Type"), "application/json", 16) == 0);
    REQUIRE(http_accepts(request, "text/event-stream") || http_header(request, "Accept"));

    const struct cache_headers cache = {http_header(request, "Cache-Control"),
                                        http_header(request, "Expires"),
                                        http_header(request, "Date"), http_header(request, "Age")};
    int64_t fresh = fetch_freshness(&cache, 1800000000);
    REQUIRE(fresh >= 0 && fresh <= 86400);

    /* A cookie that a sibling host plants never replaces ours. */
    struct http_header ours = {"Cookie", "id=ours", (struct http_header *)request->headers};
    request->headers = &ours;
    cookie = http_cookie(request, "id");
    REQUIRE(!cookie || text_equal(cookie, "ours"));
    request->headers = ours.next;
}

/* Parts: the request target, and lines of "Name: value". */
/* Whatever an upstream sends, the scope that postern asks for is bounded, plain and settled. */
static void check_challenge(struct arena *arena, const char *header)
{
    struct challenge challenge = challenge_read(arena, header);
    REQUIRE(challenge.is_bearer ||
            !(challenge.error || challenge.scope || challenge.resource_metadata));
    const char *scope = scope_union(arena, challenge.scope, NULL);
    if (!scope)
        return;
    REQUIRE(strlen(scope) <= SCOPE_BYTES_MAX && text_equal(http_description(arena, scope), scope));
    REQUIRE(text_equal(scope_union(arena, scope, scope), scope));
    REQUIRE(text_equal(
        challenge_read(arena, arena_format(arena, "Bearer scope=\"%s\"", scope)).scope, scope));
}

/* Parts: the target and the headers of a request, and an upstream's WWW-Authenticate. */
void fuzz_headers(struct arena *arena, struct slice input)
{
    struct address_range proxies;
    struct policy policy = {.issuer = "https://postern.test", .trusted_proxies = {&proxies, 1}};
    REQUIRE(address_range_parse("10.0.0.0/8", &proxies));
    REQUIRE(url_parse(arena, policy.issuer, &policy.public_url));
    struct http_request request = {.arena = arena, .policy = &policy, .base_url = policy.issuer};
    const char *target = fuzz_text(arena, &input);
    if (!inspect_target(&request, target)) {
        const char *mark = strchr(target, '?') ? "?" : "";
        REQUIRE(request.path[0] == '/' && !strchr(request.path, '?') && !strpbrk(target, " \r\n#"));
        REQUIRE(
            text_equal(arena_format(arena, "%s%s%s", request.path, mark, request.query), target));
    }
    request.headers = read_headers(arena, fuzz_part(arena, &input));
    check_challenge(arena, fuzz_text(arena, &input));
    if (inspect_headers(&request))
        return;
    check_framing(&request);
    check_origins(&request);
    check_values(&request);
}

/* The page's markup alone. NULL if it does not render. */
static const char *markup_of(struct arena *arena, const struct embedded_files *files,
                             const char *name, const json_t *values)
{
    struct buffer *page = fuzz_buffer(arena);
    struct buffer *markup = fuzz_buffer(arena);
    if (!template_render(page, files, name, values))
        return NULL;
    for (size_t i = 0; i < page->length; i++)
        if (page->data[i] && strchr("<>\"'", page->data[i]))
            buffer_append_byte(markup, page->data[i]);
    REQUIRE(files != &embedded_templates || text_is_valid(buffer_slice(page)));
    return buffer_text(markup);
}

static void make_harmless(json_t *value)
{
    if (json_string_length(value))
        json_string_set(value, "x");
    for (size_t i = 0; i < json_array_size(value); i++)
        make_harmless(json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        make_harmless(json_object_iter_value(at));
}

/* Nested sections multiply the output. Only we write templates, so such inputs are skipped. */
static bool is_modest(struct slice source)
{
    size_t sections = 0;
    for (size_t i = 0; i < source.length; i++)
        sections += source.data[i] == '#';
    return sections <= 3;
}

/* Parts: the values, any bytes for the value "name", and a template or the name of one of ours. */
void fuzz_template(struct arena *arena, struct slice input)
{
    const char *text = fuzz_text(arena, &input);
    struct slice name = fuzz_part(arena, &input);
    struct slice source = fuzz_part(arena, &input);
    json_t *values = arena_json(arena, json_loads(text, JSON_ALLOW_NUL, NULL));
    if (!json_is_object(values) || !is_modest(source))
        return;
    json_object_set_new(values, "name", json_stringn_nocheck(name.data, name.length));

    const struct embedded_file items[] = {{"part", "<i>{{name}}</i>", 15},
                                          {"", source.data, source.length}};
    const struct embedded_files given = {items, COUNT_OF(items)};
    bool ours = template_source(&embedded_templates, source).data != NULL;
    const struct embedded_files *files = ours ? &embedded_templates : &given;
    const char *file = ours ? arena_text(arena, source) : "";
    if (!ours && memmem(source.data, source.length, "{{>}}", 5))
        return;
    const char *markup = markup_of(arena, files, file, values);
    REQUIRE(markup || !ours);
    make_harmless(values);
    REQUIRE(slice_equal(slice_of(markup), slice_of(markup_of(arena, files, file, values))));
}
