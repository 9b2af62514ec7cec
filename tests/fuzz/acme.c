/* An ACME order against an authority that says anything, and the files that an order leaves. */
#include "app/acme/files.h"
#include "app/acme/order.h"
#include "core/crypto/private_key.h"
#include "tests/fuzz/fuzz.h"

#include <openssl/pem.h>
#include <string.h>

#define NAME "mcp.example.com"

static bool allow(struct acme_order *order)
{
    (void)order;
    return true;
}

static bool check_challenge(struct acme_order *order, struct slice pem)
{
    (void)order;
    REQUIRE(strstr(pem.data, "PRIVATE KEY") && strstr(pem.data, "CERTIFICATE"));
    return true;
}

static bool check_pause(struct acme_order *order, int64_t milliseconds)
{
    REQUIRE(milliseconds > 0 && order->paused_ms <= 300000);
    return true;
}

/* The key of the first certificate, so that the checks after that of the key are reached too. */
static void read_chain_with_its_own_key(struct arena *arena, struct slice pem)
{
    char no_passphrase[] = "";
    BIO *source = memory_check(BIO_new_mem_buf(pem.data, (int)pem.length));
    X509 *leaf = PEM_read_bio_X509(source, NULL, NULL, no_passphrase);
    const EVP_PKEY *key = leaf ? X509_get0_pubkey(leaf) : NULL;
    struct x509_chain chain;
    struct x509_chain again;
    struct error error;
    if (key && x509_read_chain(arena, pem, key, NAME, &chain, &error)) {
        REQUIRE(chain.not_before < chain.not_after);
        REQUIRE(x509_read_chain(arena, chain.pem, key, NAME, &again, &error));
        REQUIRE(slice_equal(chain.pem, again.pem));
    }
    X509_free(leaf);
    BIO_free(source);
}

/* Whatever was read and whatever failed, the state can be stored, and the next attempt waits. */
static void check_failure(struct arena *arena, struct acme_state *state,
                          const struct acme_failure *failure, int64_t now)
{
    struct acme_state stored;
    REQUIRE(failure->reason && failure->cure && strlen(failure->cure) < ACME_CURE_BYTES);
    REQUIRE(failure->retry_after >= 0 && failure->retry_after <= ACME_RETRY_AFTER_MAX_SECONDS);
    acme_state_due_at(state, now);
    acme_state_begin(state, now);
    acme_state_fail(state, failure, now);
    REQUIRE(acme_state_due_at(state, now) > now + failure->retry_after);
    REQUIRE(text_is_valid(slice_of(acme_state_describe(arena, state, now))));
    state->failures = 1; /* the count that was read may have been the largest that can be */
    REQUIRE(acme_state_from_json(acme_state_to_json(arena, state), &stored));
    REQUIRE(text_equal(stored.reason, state->reason));
}

/* Parts: a file of acme/, and then the authority's responses. */
void fuzz_acme(struct arena *arena, struct slice input)
{
    static struct arena lasting;
    static EVP_PKEY *key;
    struct error error;
    if (!key)
        key = private_key_parse(&lasting, private_key_generate(&lasting, &error));

    struct acme_state state;
    struct acme_certificate certificate;
    struct slice file = fuzz_part(arena, &input);
    sandbox_replace_files("", SLICE_ABSENT, file);
    acme_files_read_state("/data", &state);
    acme_files_read_certificate(arena, "/data", NAME, &certificate, &error);
    sandbox_replace_files(NULL, SLICE_ABSENT, SLICE_ABSENT);
    read_chain_with_its_own_key(arena, file);

    const struct clock clock = {0};
    const struct acme_settings settings = {NAME, "https://ca.invalid/", "me@example.com", NULL};
    struct acme_order order = {
        .key = key, .before_placing = allow, .present = check_challenge, .pause = check_pause};
    order.client = (struct acme_client){.arena = arena, .clock = &clock, .settings = &settings};
    REQUIRE(acme_client_use_key(&order.client, key));
    sandbox_script_fetches(&input);
    struct slice chain = acme_order_run(&order);
    sandbox_script_fetches(NULL);
    if (chain.data)
        read_chain_with_its_own_key(arena, chain);
    else
        check_failure(arena, &state, &order.client.failure, clock_seconds(&clock));
}
