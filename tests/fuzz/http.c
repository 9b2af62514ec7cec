/*
 * The whole server over a loopback socket, with the notes and a relayed server of each era
 * (child.c). Each part of an input is one request: "METHOD target", header lines, an empty line and
 * a body. "$" and a capital or a digit stands for a valid secret or a usual header, so that inputs
 * get past authentication and through whole flows.
 */
#include "core/crypto/password.h"
#include "core/crypto/random.h"
#include "core/json/scan.h"
#include "store/mcp/notes.h"
#include "store/oauth/personal_tokens.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/local_server.h"

#include <openssl/crypto.h>
#include <string.h>

#define REQUESTS_MAX 8
#define PASSWORD "a-password-for-fuzzing"
#define ENVELOPE                                                                                   \
    "\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\","                                  \
    "\"io.modelcontextprotocol/clientCapabilities\":{\"elicitation\":{\"form\":{}}}"
#define RELAYED                                                                                    \
    "{\"command\": \"/bin/sh\", \"allow\": [\"*\"], \"callSeconds\": 1, \"streamAfterMs\": 20}"
#define CONFIGURATION                                                                              \
    "{\"deviceGrant\": \"any\", "                                                                  \
    "\"cimd\": {\"enabled\": false}, \"limits\": {\"notesPerUser\": 50, "                          \
    "\"unusedRegistrations\": 50, \"sessionsPerUser\": 20}, \"mcpServers\": {\"notes\": "          \
    "{\"builtin\": \"notes\", \"path\": \"/mcp\"}, \"old\": " RELAYED ", \"new\": " RELAYED "}}"

/* What lasts from one input to the next. */
struct site {
    struct local_server local;
    const char *password_hash;
    const char *private_text; /* of a note whose owner sends no request */
    struct user user;
    struct user admin;
};

struct script {
    struct site *site;
    struct arena *arena;
    const char *service; /* for which its tokens are */
    bool scripts_child;  /* which can then be made to say anything */
    const char *values['Z' + 1];
};

static const char *const constants['Z' + 1] = {
    ['F'] = "Content-Type: application/x-www-form-urlencoded",
    ['J'] = "Content-Type: application/json\r\nAccept: application/json, text/event-stream",
    ['H'] = "code_challenge_method=S256&code_challenge=E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM",
    ['V'] = "code_verifier=dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk",
    ['E'] = (ENVELOPE),
    ['W'] = PASSWORD,
};

/* Secrets that a reply hands out, for later requests of the same input. */
static const struct {
    unsigned char letter;
    const char *mark;
} handed_out[] = {
    {'1', "\"request_uri\":\""},
    {'8', "\"device_code\":\""},
    {'9', "\"user_code\":\""},
    {'A', "\"access_token\":\""},
    {'B', "Set-Cookie: "},
    {'C', "?code="},
    {'G', "\"registration_access_token\":\""},
    {'I', "\"client_id\":\""},
    {'M', "Mcp-Session-Id: "},
    {'N', "name=\"once\" value=\""},
    {'P', "Location: /consent?pending="},
    {'P', "name=\"pending\" value=\""},
    {'Q', "\"requestState\":\""},
    {'R', "\"refresh_token\":\""},
    {'S', "\"client_secret\":\""},
    {'X', "name=\"csrf\" value=\""},
    {'Y', "/invite?token="},
    {'Z', "name=\"grant\" value=\""},
};

/* Replaces `user`, which is the site's user or its admin. */
static void add_user(struct site *site, struct user *user)
{
    struct arena *arena = &site->local.arena;
    *user = (struct user){.name = arena_format(arena, "%.12s", random_id(arena, "u")),
                          .password_hash = site->password_hash,
                          .admin = user == &site->admin};
    REQUIRE(store_add_user(local_server_store(&site->local), arena, user) == STORE_OK);
}

static bool is_enabled_as(const struct script *script, const char *name, bool admin)
{
    struct user found;
    return store_find_user(local_server_store(&script->site->local), script->arena, name, &found) ==
               STORE_OK &&
           !found.disabled && found.admin == admin;
}

/* An admin's request may have disabled, removed, promoted or demoted the user. */
static void renew_user(struct script *script, struct user *user)
{
    if (!is_enabled_as(script, user->name, user->admin))
        add_user(script->site, user);
}

static void open_site(struct site *site)
{
    struct arena *arena = &site->local.arena;
    bool created = false;
    local_server_open(&site->local, fuzz_directory(), CONFIGURATION);
    site->password_hash = password_hash(arena, PASSWORD);
    site->private_text = random_id(arena, "");
    add_user(site, &site->user);
    REQUIRE(store_write_note(local_server_store(&site->local), site->user.id, "plan",
                             site->private_text, 1, &created) == STORE_OK);
    add_user(site, &site->user);
    add_user(site, &site->admin);
}

static const char *new_token(struct script *script, const char *access)
{
    struct local_server *local = &script->site->local;
    const struct service *service =
        policy_service_named(server_config(local->server)->policy, script->service);
    renew_user(script, &script->site->user);
    struct personal_token token = {.user_id = script->site->user.id,
                                   .service = service->name,
                                   .binding = service->binding,
                                   .scope =
                                       arena_format(script->arena, "%s:%s", service->name, access),
                                   .lifetime_seconds = 600};
    REQUIRE(store_create_personal_token(local_server_store(local), script->arena, &token) ==
            STORE_OK);
    return token.text;
}

/* An earlier input may have changed the user's password. */
static const char *new_session(struct script *script, struct user *user)
{
    struct site *site = script->site;
    const char *cookie = NULL;
    renew_user(script, user);
    while (!(cookie = local_server_sign_in(&site->local, script->arena, user)))
        add_user(site, user);
    return cookie;
}

/*
 * T and O are tokens that may and may not write, K is a signed-in cookie and U its user's name.
 * D is an admin's cookie.
 */
static const char *value_of(struct script *script, unsigned char letter)
{
    if (letter > 'Z')
        return NULL;
    const char **value = &script->values[letter];
    if (!*value && (letter == 'T' || letter == 'O'))
        *value = new_token(script, letter == 'T' ? "write" : "read");
    if (!*value && letter == 'K')
        *value = new_session(script, &script->site->user);
    if (!*value && letter == 'D')
        *value = new_session(script, &script->site->admin);
    if (letter == 'U')
        return script->site->user.name;
    return *value ? *value : constants[letter];
}

static struct slice splice_in(struct script *script, struct slice text)
{
    struct buffer *out = fuzz_buffer(script->arena);
    for (size_t i = 0; i < text.length; i++) {
        bool marked = text.data[i] == '$' && i + 1 < text.length;
        const char *value = marked ? value_of(script, (unsigned char)text.data[i + 1]) : NULL;
        buffer_append(out, value ? slice_of(value) : (struct slice){text.data + i, 1});
        i += value != NULL;
    }
    return buffer_slice(out);
}

static struct local_request read_request(struct script *script, struct slice text)
{
    struct local_request request = {0};
    struct buffer *headers = fuzz_buffer(script->arena);
    struct slice line;
    slice_next(&text, '\n', &line);
    request.line = splice_in(script, line);
    while (slice_next(&text, '\n', &line) && line.length) {
        buffer_append(headers, splice_in(script, line));
        buffer_append_text(headers, "\r\n");
    }
    request.headers = buffer_slice(headers);
    request.body = splice_in(script, text);
    return request;
}

/*
 * The checks of access search with this. libFuzzer copies what strstr() and memmem() look for into
 * later inputs, so a request could hold a secret that it was never given, and a reply could repeat
 * it. libFuzzer does not watch CRYPTO_memcmp().
 */
static bool holds(struct slice text, const char *wanted)
{
    size_t length = strlen(wanted);
    for (size_t at = 0; at + length <= text.length; at++)
        if (CRYPTO_memcmp(text.data + at, wanted, length) == 0)
            return true;
    return false;
}

static bool carries(const struct script *script, const struct local_request *request,
                    const char *letters)
{
    for (; *letters; letters++) {
        const char *secret = script->values[(unsigned char)*letters];
        if (secret && holds(request->headers, secret))
            return true;
    }
    return false;
}

static void check_access(const struct script *script, const struct local_request *request,
                         const struct local_reply *reply)
{
    struct slice text = slice_of(reply->text);
    REQUIRE(!holds(text, script->site->private_text));
    bool is_relayed = slice_starts_with(request->line, "POST /old/mcp") ||
                      slice_starts_with(request->line, "POST /new/mcp");
    if (reply->status < 300 && (is_relayed || slice_starts_with(request->line, "POST /mcp")))
        REQUIRE(carries(script, request, "TOA"));
    if (!script->scripts_child &&
        (holds(text, "\"created\":true") || holds(text, "\"created\":false") ||
         holds(text, "\"deleted\":true") || holds(text, "\"" FUZZ_WRITTEN "\":true")))
        REQUIRE(carries(script, request, "TA"));
    if (reply->status == 200 && slice_starts_with(request->line, "GET /admin")) {
        const char *viewer =
            text_following(script->arena, reply->text, "Signed in as </span><b>", "<");
        REQUIRE(carries(script, request, "DKB") && is_enabled_as(script, viewer, true));
    }
    if (holds(slice_of(reply->head), "code=postern_code_"))
        REQUIRE(carries(script, request, "DKB"));
    if (reply->status == 200 && slice_starts_with(request->line, "POST /token"))
        REQUIRE(script->values['C'] || (script->values['8'] && script->values['P']));
}

static void check_form(const struct local_request *request, const struct local_reply *reply)
{
    const char *head = reply->head;
    REQUIRE(!reply->timed_out && reply->status != 500);
    REQUIRE(!strstr(head, "\nAccess-Control-Allow-Credentials"));
    REQUIRE(!strstr(head, "\nSet-Cookie: ") || strstr(head, "; HttpOnly; SameSite=Lax; Secure"));
    if (strstr(head, "\nContent-Type: application/json") && reply->body.length &&
        !slice_starts_with(request->line, "HEAD"))
        REQUIRE(json_scan(reply->body, NULL).data);
    if (strstr(head, "\nContent-Type: text/html"))
        REQUIRE(strstr(head, "\nContent-Security-Policy: ") && !strstr(reply->text, "<xss") &&
                text_is_valid(reply->body));
}

static bool mentions(struct slice input, const char *text)
{
    return memmem(input.data, input.length, text, strlen(text)) != NULL;
}

void fuzz_http(struct arena *arena, struct slice input)
{
    static struct site site;
    if (!site.local.server)
        open_site(&site);
    struct script script = {.site = &site, .arena = arena, .service = "notes"};
    if (mentions(input, "/old/mcp") || mentions(input, "/new/mcp")) {
        script.service = mentions(input, "/old/mcp") ? "old" : "new";
        script.scripts_child = mentions(input, "say");
    }
    renew_user(&script, &site.user);
    for (int count = 0; count < REQUESTS_MAX && input.length; count++) {
        struct local_request request = read_request(&script, fuzz_part(arena, &input));
        struct local_reply reply = local_server_ask(&site.local, arena, &request);
        check_form(&request, &reply);
        if (!reply.status)
            continue; /* libmicrohttpd hangs up on what is not HTTP */
        check_access(&script, &request, &reply);
        for (size_t i = 0; i < COUNT_OF(handed_out) && reply.status < 400; i++) {
            const char *secret = text_following(arena, reply.text, handed_out[i].mark, "\"&;<\r");
            /* The cookie of a notice is L, so that it does not replace the browser's. */
            if (secret)
                script.values[strstr(secret, "postern-notice-") ? 'L' : handed_out[i].letter] =
                    secret;
        }
    }
}
