#include "app/lab/filter/exchange.h"

#include "app/lab/provider.h"
#include "core/base/encoding.h"
#include "core/base/json.h"
#include "web/cors.h"

#include <string.h>

/* A larger message is a call or a reply to one, and is not worth parsing to learn which. */
#define PARSED_BYTES_MAX 65536

static const struct endpoint {
    const char *path;
    enum step step;
    enum place place;
    enum issuer issuer;
} endpoints[] = {
    /* These have no place, and the second issuer has them too. */
    {"/register", STEP_REGISTER, PLACE_NONE, ISSUER_FIRST},
    {"/authorize", STEP_AUTHORIZE, PLACE_NONE, ISSUER_FIRST},
    {"/par", STEP_AUTHORIZE, PLACE_NONE, ISSUER_FIRST},
    {"/device_authorization", STEP_DEVICE, PLACE_NONE, ISSUER_FIRST},
    {"/device", STEP_OTHER, PLACE_NONE, ISSUER_FIRST},
    {PROVIDER_TOKEN_PATH, STEP_EXCHANGE, PLACE_NONE, ISSUER_FIRST},
    {"/token", STEP_TOKEN, PLACE_NONE, ISSUER_FIRST},
    {"/revoke", STEP_OTHER, PLACE_NONE, ISSUER_FIRST},
    {"/introspect", STEP_OTHER, PLACE_NONE, ISSUER_FIRST},

    {ODD_METADATA_PATH, STEP_RESOURCE_METADATA, PLACE_ODD_URL, ISSUER_ANY},
    {RESOURCE_METADATA_PATH, STEP_RESOURCE_METADATA, PLACE_ROOT, ISSUER_ANY},
    {OAUTH_METADATA_PATH, STEP_SERVER_METADATA, PLACE_OAUTH, ISSUER_FIRST},
    {OIDC_METADATA_PATH, STEP_SERVER_METADATA, PLACE_OIDC_INSERTED, ISSUER_FIRST},
    {OAUTH_METADATA_PATH SECOND_ISSUER_PATH, STEP_SERVER_METADATA, PLACE_OAUTH, ISSUER_SECOND},
    {OIDC_METADATA_PATH SECOND_ISSUER_PATH, STEP_SERVER_METADATA, PLACE_OIDC_INSERTED,
     ISSUER_SECOND},
    {SECOND_ISSUER_PATH OIDC_METADATA_PATH, STEP_SERVER_METADATA, PLACE_OIDC_APPENDED,
     ISSUER_SECOND},
};

static const struct endpoint *endpoint_at(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(endpoints); i++)
        if (text_equal(path, endpoints[i].path))
            return &endpoints[i];
    return NULL;
}

bool lab_has_endpoint(const char *path)
{
    const struct endpoint *endpoint = endpoint_at(path);
    return endpoint && !endpoint->place;
}

static struct endpoint find_endpoint(struct lab_exchange *exchange)
{
    const char *path = exchange->request->path;
    const struct policy *policy = exchange->request->policy;
    const struct endpoint *known = endpoint_at(path);
    if (known)
        return *known;
    if (slice_starts_with(slice_of(path), SECOND_ISSUER_PATH) &&
        (known = endpoint_at(path + strlen(SECOND_ISSUER_PATH))) && !known->place)
        return (struct endpoint){.step = known->step, .issuer = ISSUER_SECOND};
    if ((exchange->service = policy_service_at(policy, path)))
        return (struct endpoint){.step = STEP_MCP};
    if (slice_starts_with(slice_of(path), RESOURCE_METADATA_PATH)) {
        exchange->service = policy_service_at(policy, path + strlen(RESOURCE_METADATA_PATH));
        return (struct endpoint){.step = STEP_RESOURCE_METADATA,
                                 .place = exchange->service ? PLACE_PATH : PLACE_NONE};
    }
    bool is_metadata = strstr(path, OAUTH_METADATA_PATH) || strstr(path, OIDC_METADATA_PATH);
    return (struct endpoint){.step = is_metadata ? STEP_SERVER_METADATA : STEP_OTHER};
}

void lab_exchange_classify(struct lab_exchange *exchange)
{
    struct http_request *request = exchange->request;
    struct endpoint endpoint = find_endpoint(exchange);
    if (endpoint.step == STEP_AUTHORIZE && request->method != HTTP_POST &&
        json_object_get(form_to_json(exchange->arena, slice_of(request->query)), "request_uri"))
        endpoint.step = STEP_PUSHED_LOGIN;
    exchange->entry->step = endpoint.step;
    exchange->entry->place = endpoint.place;
    exchange->entry->issuer = endpoint.issuer;
    if (!exchange->service)
        exchange->service = &request->policy->services[0];

    bool is_oidc = endpoint.place == PLACE_OIDC_INSERTED || endpoint.place == PLACE_OIDC_APPENDED;
    if (endpoint.place == PLACE_OAUTH ||
        (is_oidc && exchange->lab->settings.profile == PROFILE_OAUTH))
        request->path = OAUTH_METADATA_PATH;
    else if (endpoint.issuer == ISSUER_SECOND && !endpoint.place)
        request->path += strlen(SECOND_ISSUER_PATH);
}

json_t *form_to_json(struct arena *arena, struct slice text)
{
    json_t *object = arena_json(arena, json_object());
    struct form form;
    if (form_parse(arena, text, &form))
        return object;
    for (const struct form_field *field = form.fields; field < form.fields + form.count; field++) {
        json_t *earlier = json_object_get(object, field->name);
        if (json_is_array(earlier))
            json_array_append_new(earlier, json_string(field->value));
        else
            json_object_set_new(object, field->name,
                                earlier ? json_pack("[Os]", earlier, field->value)
                                        : json_string(field->value));
    }
    return object;
}

/* NULL unless `text` is a JSON object. */
static json_t *json_object_in(struct arena *arena, struct slice text)
{
    json_t *value = text.length > PARSED_BYTES_MAX
                        ? NULL
                        : arena_json(arena, json_loadb(text.data, text.length, 0, NULL));
    return json_is_object(value) ? value : NULL;
}

static bool is_form(const struct http_request *request)
{
    return http_has_content_type(request, "application/x-www-form-urlencoded");
}

void lab_exchange_read_request(struct lab_exchange *exchange)
{
    const struct http_request *request = exchange->request;
    if (request->method != HTTP_POST)
        exchange->parameters = form_to_json(exchange->arena, slice_of(request->query));
    else if (is_form(request))
        exchange->parameters = form_to_json(exchange->arena, request->body);
    else
        exchange->parameters = json_object_in(exchange->arena, request->body);
}

const char *lab_exchange_parameter(const struct lab_exchange *exchange, const char *name)
{
    return json_member_text(exchange->parameters, name);
}

/* `base` with the members of `fields` as its query. */
static const char *with_query(struct arena *arena, struct slice base, json_t *fields)
{
    struct buffer url = {0};
    buffer_append(&url, base);
    const char *name;
    json_t *value;
    json_object_foreach (fields, name, value) {
        form_append_to_url(&url, name, json_string_value(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            form_append_to_url(&url, name, json_string_value(json_array_get(value, i)));
    }
    const char *text = arena_text(arena, buffer_slice(&url));
    buffer_wipe(&url);
    return text;
}

void lab_exchange_set_parameter(struct lab_exchange *exchange, const char *name, const char *value)
{
    struct http_request *request = exchange->request;
    if (json_object_set_new(exchange->parameters, name, json_string(value)) != 0)
        return;
    if (is_form(request)) {
        const char *query = with_query(exchange->arena, SLICE("/"), exchange->parameters);
        request->body = slice_after(slice_of(query), strlen("/?"));
        return;
    }
    request->body = slice_of(json_text(exchange->arena, exchange->parameters, JSON_COMPACT));
}

const char *lab_exchange_basic_client(const struct lab_exchange *exchange)
{
    const char *encoded = http_credentials(exchange->request, "Basic");
    struct buffer pair = {0};
    struct buffer name = {0};
    const char *colon = encoded && base64_decode(&pair, slice_of(encoded))
                            ? strrchr(buffer_text(&pair), ':')
                            : NULL;
    bool valid = colon && percent_decode(
                              &name, (struct slice){pair.data, (size_t)(colon - pair.data)}, true);
    const char *client_id = valid ? arena_text(exchange->arena, buffer_slice(&name)) : NULL;
    buffer_wipe(&pair);
    buffer_free(&name);
    return client_id;
}

void lab_exchange_refuse(struct lab_exchange *exchange, unsigned status, const char *code,
                         const char *description)
{
    cors_allow(exchange->response);
    http_send_error(exchange->response, status, code, description);
}

const char *lab_exchange_reply_header(const struct lab_exchange *exchange, const char *name)
{
    const struct http_request view = {.headers = exchange->response->headers};
    return http_header(&view, name);
}

/* The challenge is the gate's own, so every value is quoted and none holds a quote. */
static json_t *read_challenge(struct arena *arena, const char *challenge)
{
    json_t *parameters = arena_json(arena, json_object());
    struct slice rest = slice_of(challenge + strcspn(challenge, " "));
    for (struct slice name, value; slice_next(&rest, '=', &name) && rest.data;) {
        rest = slice_after(rest, strlen("\""));
        slice_next(&rest, '"', &value);
        rest = slice_after(rest, strlen(","));
        json_object_set_new(parameters, arena_text(arena, slice_trim(name)),
                            json_stringn(value.data, value.length));
    }
    return parameters;
}

static const char *write_challenge(struct arena *arena, json_t *parameters)
{
    const char *challenge = json_object_get(parameters, "algs") ? "DPoP" : "Bearer";
    const char *name;
    json_t *value;
    json_object_foreach (parameters, name, value) {
        challenge = arena_format(arena, "%s%s %s=\"%s\"", challenge,
                                 strchr(challenge, '=') ? "," : "", name, json_string_value(value));
    }
    return challenge;
}

/* The server's own pages redirect to one another by path alone. */
static bool leads_to_client(const struct lab_exchange *exchange, const char *location)
{
    return location && location[0] != '/' &&
           (exchange->entry->step == STEP_AUTHORIZE || exchange->entry->step == STEP_PUSHED_LOGIN ||
            text_equal(exchange->request->path, "/consent"));
}

void lab_exchange_read_reply(struct lab_exchange *exchange)
{
    struct entry *entry = exchange->entry;
    const char *location = lab_exchange_reply_header(exchange, "Location");
    const char *challenge = lab_exchange_reply_header(exchange, "WWW-Authenticate");
    bool is_json =
        text_equal(lab_exchange_reply_header(exchange, "Content-Type"), "application/json");
    bool is_private = entry->step == STEP_MCP || entry->step == STEP_OTHER;
    entry->is_callback = leads_to_client(exchange, location);
    if (entry->is_callback) {
        const char *query = strchr(location, '?');
        exchange->reply = form_to_json(exchange->arena, slice_of(query ? query + 1 : ""));
    } else if (entry->step == STEP_MCP && challenge) {
        exchange->reply = read_challenge(exchange->arena, challenge);
    } else if (is_json && (!is_private || exchange->response->status >= 400)) {
        exchange->reply = json_object_in(exchange->arena, buffer_slice(&exchange->response->body));
    }
}

void lab_exchange_write_reply(struct lab_exchange *exchange)
{
    struct http_response *response = exchange->response;
    if (exchange->entry->is_callback) {
        const char *location = lab_exchange_reply_header(exchange, "Location");
        struct slice base = {location, strcspn(location, "?")};
        http_remove_header(response, "Location");
        http_add_header(response, "Location", with_query(exchange->arena, base, exchange->reply));
    } else if (exchange->entry->step == STEP_MCP) {
        http_remove_header(response, "WWW-Authenticate");
        http_add_header(response, "WWW-Authenticate",
                        write_challenge(exchange->arena, exchange->reply));
    } else {
        http_send_json(response, response->status, exchange->reply);
    }
}
