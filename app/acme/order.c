#include "app/acme/order.h"

#include "app/acme/cure.h"
#include "app/acme/x509.h"
#include "core/base/encoding.h"
#include "core/base/json.h"

#define AUTHORIZATIONS_MAX 4
#define POLL_FIRST_MS 250
#define POLL_LONGEST_MS 8000
#define PAUSED_MAX_MS 300000 /* in one order */

static bool has_status(const json_t *object, const char *status)
{
    return text_equal(json_member_text(object, "status"), status);
}

/* Takes over the payload's reference. */
static bool post(struct acme_client *client, const char *url, json_t *payload,
                 struct acme_response *response)
{
    return acme_client_post(client, url, arena_json(client->arena, payload), NULL, response);
}

/*
 * §7.3. For a key that it knows, the authority returns the account (§7.3.1), so only the key is
 * stored. A changed address is sent on (§7.3.2), but a refusal of it must not stop a renewal.
 */
static bool find_account(struct acme_client *client, const json_t *directory)
{
    const char *email = client->settings->email;
    json_t *contact = arena_json(client->arena, json_array());
    json_t *account = json_pack("{sb}", "termsOfServiceAgreed", true);
    if (email) {
        json_array_append_new(contact, json_sprintf("mailto:%s", email));
        json_object_set(account, "contact", contact);
    }
    struct acme_response response;
    if (!post(client, json_member_text(directory, "newAccount"), account, &response))
        return false;
    if (!(client->account_url = response.location))
        return acme_client_fail(client, "the authority gave the account no URL",
                                ACME_CURE_NOT_ACME);
    const json_t *known = json_object_get(response.json, "contact");
    if ((email || json_array_size(known)) && !json_equal(known, contact))
        post(client, client->account_url, json_pack("{sO}", "contact", contact), &response);
    return true;
}

/* Reads `url` again for as long as `response` has this status (§7.4, §7.5.1). */
static bool poll_while(struct acme_order *order, const char *url, const char *status,
                       struct acme_response *response)
{
    struct acme_client *client = &order->client;
    for (int64_t step_ms = POLL_FIRST_MS; has_status(response->json, status);) {
        int64_t pause_ms = response->retry_after ? response->retry_after * 1000 : step_ms;
        step_ms = step_ms < POLL_LONGEST_MS ? 2 * step_ms : step_ms;
        if ((order->paused_ms += pause_ms) > PAUSED_MAX_MS) {
            acme_client_fail(client, arena_format(client->arena, "the order stays %s", status),
                             ACME_CURE_WAIT);
            client->failure.retry_after = response->retry_after;
            return false;
        }
        if (!order->pause(order, pause_ms) || !post(client, url, NULL, response))
            return false;
    }
    return true;
}

static const json_t *find_challenge(const json_t *authorization)
{
    const json_t *challenges = json_object_get(authorization, "challenges");
    for (size_t i = 0; i < json_array_size(challenges); i++)
        if (text_equal(json_member_text(json_array_get(challenges, i), "type"), "tls-alpn-01"))
            return json_array_get(challenges, i);
    return NULL;
}

/* §7.5.1 and §8.1. A challenge that an interrupted order began is only presented again. */
static bool respond(struct acme_order *order, struct acme_response *authorization)
{
    struct acme_client *client = &order->client;
    const json_t *challenge = find_challenge(authorization->json);
    const char *token = json_member_text(challenge, "token");
    if (!token || !base64url_is_text(token))
        return acme_client_fail(client, "the authority offers no usable tls-alpn-01 challenge",
                                "choose another acme.directory, or use --tls-cert");
    const char *key_authorization = arena_format(client->arena, "%s.%s", token, client->thumbprint);
    struct slice pem = x509_challenge(client->arena, client->settings->name, key_authorization);
    if (!pem.data)
        return acme_client_fail(client, "the challenge cannot be signed", ACME_CURE_OPENSSL);
    if (!order->present(order, pem))
        return false;
    if (!has_status(challenge, "pending"))
        return true;
    struct acme_response response;
    if (!post(client, json_member_text(challenge, "url"), json_object(), &response))
        return false;
    authorization->retry_after = response.retry_after;
    return true;
}

/* §7.5. One from an earlier order may be valid already. */
static bool authorize(struct acme_order *order, const char *url)
{
    struct acme_response response;
    if (!post(&order->client, url, NULL, &response) ||
        (has_status(response.json, "pending") && !respond(order, &response)) ||
        !poll_while(order, url, "pending", &response))
        return false;
    return has_status(response.json, "valid") ||
           acme_client_fail_with_problem(&order->client,
                                         "the authority could not validate the name",
                                         json_object_get(find_challenge(response.json), "error"));
}

static bool authorize_all(struct acme_order *order, const json_t *placed)
{
    const json_t *urls = json_object_get(placed, "authorizations");
    for (size_t i = 0; i < json_array_size(urls) && i < AUTHORIZATIONS_MAX; i++)
        if (!authorize(order, json_string_value(json_array_get(urls, i))))
            return false;
    return true;
}

static bool finalize(struct acme_order *order, struct acme_response *response)
{
    struct acme_client *client = &order->client;
    const char *request = x509_request(client->arena, order->key, client->settings->name);
    if (!request)
        return acme_client_fail(client, "the request cannot be signed", ACME_CURE_OPENSSL);
    return post(client, json_member_text(response->json, "finalize"),
                json_pack("{ss}", "csr", request), response);
}

/* §7.4 and §7.1.6: pending, ready, processing, valid. */
static bool complete(struct acme_order *order, struct acme_response *response)
{
    struct acme_client *client = &order->client;
    const char *url = response->location;
    if (has_status(response->json, "pending") &&
        !(authorize_all(order, response->json) && post(client, url, NULL, response)))
        return false;
    if (!poll_while(order, url, "pending", response) ||
        (has_status(response->json, "ready") && !finalize(order, response)) ||
        !poll_while(order, url, "processing", response))
        return false;
    return has_status(response->json, "valid") ||
           acme_client_fail_with_problem(client, "the authority did not complete the order",
                                         json_object_get(response->json, "error"));
}

struct slice acme_order_run(struct acme_order *order)
{
    struct acme_client *client = &order->client;
    const json_t *directory = acme_client_read_directory(client);
    if (!directory || !find_account(client, directory) || !order->before_placing(order))
        return SLICE_ABSENT;
    json_t *wanted =
        json_pack("{s[{ss ss}]}", "identifiers", "type", "dns", "value", client->settings->name);
    struct acme_response response;
    bool issued = post(client, json_member_text(directory, "newOrder"), wanted, &response) &&
                  complete(order, &response) &&
                  acme_client_post(client, json_member_text(response.json, "certificate"), NULL,
                                   "application/pem-certificate-chain", &response);
    return issued ? response.body : SLICE_ABSENT;
}
