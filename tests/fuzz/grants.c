/* What the device grant and the JWT bearer grant read: typed codes, and well-signed claims. */
#include "authz/device/user_code.h"
#include "core/base/json.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/local_issuer.h"

#include <string.h>

#define NOW 1800000000
#define CONFIGURATION                                                                              \
    "{\"mcpServers\": {\"one\": {\"builtin\": \"notes\"}, \"two\": {\"builtin\": \"notes\"}},"     \
    " \"cimd\": {\"enabled\": false}, " ISSUER_SETTINGS "}"

static void check_user_code(struct arena *arena, const char *typed)
{
    const char *code = user_code_read(arena, typed);
    if (!code)
        return;
    REQUIRE(strlen(code) == 9 && code[4] == '-' && strspn(code, "BCDFGHJKLMNPQRSTVWXZ-") == 9);
    REQUIRE(text_equal(user_code_read(arena, code), code));
}

static bool is_ours(const json_t *audience)
{
    for (size_t i = 0; i < json_array_size(audience); i++)
        if (!is_ours(json_array_get(audience, i)))
            return false;
    const char *name = json_string_value(audience);
    return json_array_size(audience) > 0 || text_equal(name, LOCAL_ISSUER) ||
           text_equal(name, LOCAL_ISSUER "/") || text_equal(name, LOCAL_ISSUER "/token");
}

static void check_granted(const json_t *claims, bool is_id_jag, const json_t *reply)
{
    const char *subject = json_member_text(claims, "sub");
    const char *scope = json_member_text(reply, "scope");
    const char *resource = json_member_text(claims, "resource");
    REQUIRE(text_equal(json_member_text(claims, "iss"), ISSUER_URL));
    REQUIRE(is_ours(json_object_get(claims, "aud")) && !json_object_get(claims, "cnf"));
    REQUIRE(json_number_value(json_object_get(claims, "exp")) > NOW);
    REQUIRE(scope && !json_object_get(reply, "refresh_token"));
    if (!is_id_jag) {
        REQUIRE(text_equal(subject, ISSUER_WORKLOAD) && text_equal(scope, "one:read"));
        return;
    }
    const char *allowed = json_member_text(claims, "scope");
    REQUIRE(text_equal(subject, "alice") || text_equal(subject, "bob"));
    REQUIRE(text_equal(json_member_text(claims, "client_id"), ISSUER_APP));
    REQUIRE(!strstr(scope, ":write") || json_is_array(json_object_get(claims, "scope")) ||
            (allowed && strstr(allowed, ":write")));
    REQUIRE(!text_equal(resource, LOCAL_ISSUER "/one/mcp") || !strstr(scope, "two:"));
}

/* The parts are a typed user code, claims, and more of the token request's form. */
void fuzz_grants(struct arena *arena, struct slice input)
{
    static struct local_server local;
    static struct proof_key issuer;
    if (!local.server) {
        local_server_open(&local, fuzz_directory(), CONFIGURATION);
        issuer = local_issuer_new(&local, &local.arena, "one");
    }
    const struct clock real = {0};
    local.clock.offset_ms = INT64_C(1000) * NOW - clock_milliseconds(&real);
    check_user_code(arena, fuzz_text(arena, &input));

    struct slice text = fuzz_part(arena, &input);
    const json_t *claims = arena_json(arena, json_loadb(text.data, text.length, 0, NULL));
    const char *more = fuzz_text(arena, &input);
    for (int is_id_jag = 0; is_id_jag < 2; is_id_jag++) {
        const char *form = arena_format(
            arena, "grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&assertion=%s&%s",
            local_issuer_sign(&issuer, arena, is_id_jag, text), more);
        const struct local_request request = {
            SLICE("POST /token"), SLICE("Content-Type: application/x-www-form-urlencoded\r\n"),
            slice_of(form)};
        struct local_reply reply = local_server_ask(&local, arena, &request);
        REQUIRE(reply.status == 200 || reply.status == 400 || reply.status == 401);
        if (reply.status != 200)
            continue;
        check_granted(claims, is_id_jag, arena_json(arena, json_loads(reply.body.data, 0, NULL)));
        REQUIRE(local_server_ask(&local, arena, &request).status == 400);
    }
}
