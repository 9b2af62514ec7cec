#include "upstream/login.h"

#include "core/json/scan.h"
#include "core/json/write.h"

#define AT(member) offsetof(struct upstream_login, member)

/* The names are a stored format, and never change. */
static const struct {
    const char *name;
    size_t offset;
} texts[] = {
    {"url", AT(url)},
    {"issuer", AT(issuer)},
    {"resource", AT(resource)},
    {"token_endpoint", AT(token_endpoint)},
    {"revocation_endpoint", AT(revocation_endpoint)},
    {"client_id", AT(client.id)},
    {"client_secret", AT(client.secret)},
    {"token_endpoint_auth_method", AT(client.method)},
    {"scope", AT(scope)},
    {"code_verifier", AT(verifier)},
    {"next", AT(next)},
    {"with", AT(with)},
    {"granted", AT(granted)},
    {"access_token", AT(access_token)},
    {"refresh_token", AT(refresh_token)},
};

struct slice upstream_login_write(struct arena *arena, const struct upstream_login *login)
{
    struct buffer out = {0};
    write_object(&out, NULL);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        write_text(&out, texts[i].name,
                   *(const char *const *)((const char *)login + texts[i].offset));
    write_integer(&out, "is_registered", login->client.is_registered);
    write_integer(&out, "expects_iss", login->expects_iss);
    write_integer(&out, "refresh_at_ms", login->refresh_at_ms);
    write_integer(&out, "expires_at_ms", login->expires_at_ms);
    write_object_end(&out);
    struct slice text = arena_slice(arena, buffer_slice(&out));
    buffer_wipe(&out);
    return text;
}

static int64_t integer_in(struct slice object, const char *name)
{
    int64_t value = 0;
    span_integer(span_get(object, name), &value);
    return value;
}

bool upstream_login_read(struct arena *arena, struct slice text, struct upstream_login *login)
{
    struct slice object = text.data ? json_scan(text, NULL) : SLICE_ABSENT;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *(const char **)((char *)login + texts[i].offset) =
            span_text(arena, span_get(object, texts[i].name));
    login->client.is_registered = integer_in(object, "is_registered");
    login->expects_iss = integer_in(object, "expects_iss");
    login->refresh_at_ms = integer_in(object, "refresh_at_ms");
    login->expires_at_ms = integer_in(object, "expires_at_ms");
    return login->issuer && login->client.id;
}

enum store_result upstream_login_find(const struct upstream_context *context, const char *user_id,
                                      struct upstream_login *login, struct connection_value *row)
{
    struct connection connection = connection_of(user_id, context->service);
    *row = (struct connection_value){0};
    enum store_result result =
        store_connection_read(context->vault, context->arena, &connection, row);
    if (result == STORE_OK && !upstream_login_read(context->arena, row->value, login))
        return STORE_CONFLICT;
    return result;
}
