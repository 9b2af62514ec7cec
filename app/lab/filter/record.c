#include "app/lab/filter/record.h"

#include "core/base/encoding.h"
#include "core/crypto/digest.h"
#include "core/crypto/foreign_jwt.h"
#include "core/crypto/jwk.h"
#include "web/dpop.h"

#include <string.h>

#define NAME_BYTES_MAX 2048

/* Only these headers are recorded, since any other may carry somebody's key. */
static const char *const request_headers[] = {"Content-Type", "Accept", "Origin", "User-Agent",
                                              "MCP-Protocol-Version"};

static struct redactor redactor_of(const struct lab_exchange *exchange)
{
    return (struct redactor){exchange->lab->salt, exchange->arena};
}

static json_t *keep_json(struct lab_exchange *exchange, const json_t *value)
{
    json_t *kept = value ? redact_json(redactor_of(exchange), value) : NULL;
    if (kept && exchange->entry->number)
        exchange->lab->transcript.bytes += json_dumpb(kept, NULL, 0, JSON_COMPACT);
    return arena_json(exchange->entry_arena, kept);
}

static const char *keep_text(struct lab_exchange *exchange, const char *text)
{
    if (!text)
        return NULL;
    const char *redacted = redact_line(redactor_of(exchange), slice_of(text));
    return strlen(redacted) > NAME_BYTES_MAX ? "(too long to keep)"
                                             : arena_string(exchange->entry_arena, redacted);
}

static const char *keep_secret(struct lab_exchange *exchange, const char *secret)
{
    return arena_string(exchange->entry_arena, redact_secret(redactor_of(exchange), secret));
}

static void set_text(struct lab_exchange *exchange, json_t *object, const char *name,
                     const char *text)
{
    if (text)
        json_object_set_new(object, name,
                            json_string(redact_line(redactor_of(exchange), slice_of(text))));
}

static const char *authorization_of(struct lab_exchange *exchange)
{
    static const char *const schemes[] = {"Bearer", "DPoP", "Basic"};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        const char *secret = http_credentials(exchange->request, schemes[i]);
        if (secret)
            return arena_format(exchange->arena, "%s %s", schemes[i],
                                redact_secret(redactor_of(exchange), secret));
    }
    return redact_secret(redactor_of(exchange), http_header(exchange->request, "Authorization"));
}

static void record_headers(struct lab_exchange *exchange)
{
    json_t *headers = arena_json(exchange->arena, json_object());
    set_text(exchange, headers, "Authorization", authorization_of(exchange));
    for (size_t i = 0; i < COUNT_OF(request_headers); i++)
        set_text(exchange, headers, request_headers[i],
                 http_header(exchange->request, request_headers[i]));
    exchange->entry->headers = keep_json(exchange, headers);
}

/* As it was sent, unverified. Nothing is known of a proof that is no JWT. */
static void record_proof(struct lab_exchange *exchange)
{
    static const char *const names[] = {"jti", "htm", "htu", "iat", "ath", "nonce"};
    const char *text = http_header(exchange->request, "DPoP");
    if (!text)
        return;
    json_t *proof = arena_json(exchange->arena, json_object());
    struct foreign_jwt jwt;
    if (foreign_jwt_parse(exchange->arena, text, &jwt)) {
        for (size_t i = 0; i < COUNT_OF(names); i++)
            json_object_set(proof, names[i], json_object_get(jwt.claims, names[i]));
        const json_t *key = json_object_get(jwt.header, "jwk");
        json_object_set_new(proof, "jkt", json_string(jwk_thumbprint(exchange->arena, key)));
    }
    exchange->entry->proof = keep_json(exchange, proof);
}

/* Arguments and results may be a user's own data, so nothing but the method is kept. */
static void record_message(struct lab_exchange *exchange)
{
    struct entry *entry = exchange->entry;
    const char *method = lab_exchange_parameter(exchange, "method");
    entry->bearer = keep_secret(exchange, dpop_access_token(exchange->request));
    entry->token_origin = FIND_IN_ANY_RUN(&exchange->lab->transcript, .step = STEP_TOKEN,
                                          .got = {"access_token", entry->bearer});
    if (entry->method != HTTP_POST || !method)
        return;
    entry->body =
        keep_json(exchange, arena_json(exchange->arena, json_pack("{ss}", "method", method)));
    entry->is_opening = text_equal(method, "initialize") || text_equal(method, "server/discover");
    entry->is_call = !entry->is_opening && !text_equal(method, "ping") &&
                     !slice_starts_with(slice_of(method), "notifications/");
}

/* RFC 8707 §2, as MCP narrows it. The case of the scheme and of the host is ignored. */
static bool is_canonical_resource(const struct lab_exchange *exchange, const char *resource)
{
    return resource && policy_service_for_resource(exchange->request->policy, resource) &&
           !slice_ends_with(slice_of(resource), "/") && !strchr(resource, '?');
}

static void record_client(struct lab_exchange *exchange)
{
    const char *client_id = lab_exchange_parameter(exchange, "client_id");
    const char *assertion = lab_exchange_parameter(exchange, "client_assertion");
    const char *basic = lab_exchange_basic_client(exchange);
    const char *method =
        lab_exchange_parameter(exchange, "client_secret") ? "client_secret_post" : "none";
    struct foreign_jwt jwt;
    if (basic) {
        client_id = basic;
        method = text_equal(method, "none") ? "client_secret_basic" : "two at once";
    } else if (assertion) {
        method = "private_key_jwt";
        if (!client_id && foreign_jwt_parse(exchange->arena, assertion, &jwt))
            client_id = foreign_jwt_text(&jwt, "sub");
    }
    exchange->entry->client_id = keep_text(exchange, client_id);
    exchange->entry->authentication = method;
}

static void record_grant_request(struct lab_exchange *exchange)
{
    struct entry *entry = exchange->entry;
    const char *verifier = lab_exchange_parameter(exchange, "code_verifier");
    record_client(exchange);
    entry->names_service =
        is_canonical_resource(exchange, lab_exchange_parameter(exchange, "resource"));
    if (verifier) {
        struct digest hash = digest_of(slice_of(verifier));
        entry->verifier_hash =
            keep_secret(exchange, base64url_text(exchange->arena, digest_slice(&hash)));
    }
}

void record_request(struct lab_exchange *exchange, const char *path)
{
    struct entry *entry = exchange->entry;
    const struct http_request *request = exchange->request;
    entry->method = request->method;
    entry->path = keep_text(exchange, path);
    record_headers(exchange);
    if (entry->step == STEP_OTHER)
        return;
    record_proof(exchange);
    entry->query = keep_json(exchange, form_to_json(exchange->arena, slice_of(request->query)));
    if (entry->step == STEP_MCP)
        record_message(exchange);
    else if (request->method == HTTP_POST)
        entry->body = keep_json(exchange, exchange->parameters);
    if (entry->step == STEP_AUTHORIZE || entry->step == STEP_DEVICE ||
        entry->step == STEP_EXCHANGE || entry->step == STEP_TOKEN)
        record_grant_request(exchange);
}

void record_reply(struct lab_exchange *exchange)
{
    struct entry *entry = exchange->entry;
    const char *location = lab_exchange_reply_header(exchange, "Location");
    json_t *headers = arena_json(exchange->arena, json_object());
    set_text(exchange, headers, "Content-Type",
             lab_exchange_reply_header(exchange, "Content-Type"));
    set_text(exchange, headers, "WWW-Authenticate",
             lab_exchange_reply_header(exchange, "WWW-Authenticate"));
    set_text(exchange, headers, "DPoP-Nonce", lab_exchange_reply_header(exchange, "DPoP-Nonce"));
    if (location)
        set_text(exchange, headers, "Location",
                 arena_text(exchange->arena, (struct slice){location, strcspn(location, "?")}));
    entry->status = exchange->response->status;
    entry->reply_headers = keep_json(exchange, headers);
    entry->reply = keep_json(exchange, exchange->reply);
    entry->served = (entry->bearer && entry_succeeded(entry)) ||
                    (exchange->lab->settings.profile == PROFILE_OAUTH && entry_got_token(entry));
    if (entry->step == STEP_REGISTER)
        entry->client_id = entry_got(entry, "client_id");
}
