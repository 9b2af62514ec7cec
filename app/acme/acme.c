#include "app/acme/acme.h"

#include "app/acme/cure.h"
#include "app/acme/files.h"
#include "app/acme/order.h"
#include "core/base/memory.h"
#include "core/crypto/private_key.h"
#include "store/audit/audit.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* The wall clock may be set, and the machine suspended, so no sleep is longer than this. */
#define SLEEP_MAX_MS 60000
#define CLOCK_SKEW_SECONDS 3600

struct configuration {
    struct acme_settings settings;
    const struct policy *policy; /* retained */
};

struct acme {
    const struct mcp_environment *environment;
    struct tls *tls;
    pthread_t thread;
    int wake; /* an eventfd */
    _Atomic bool stopping;

    pthread_mutex_t lock;          /* guards the next two */
    struct configuration reloaded; /* has no policy once the thread has taken it */
    struct acme_state shown;

    /* The thread's own. */
    struct configuration current;
    struct acme_state state;
    struct acme_order order;
};

static int64_t now(const struct acme *acme)
{
    return clock_seconds(acme->environment->clock);
}

static void sleep_until_woken(struct acme *acme, int64_t milliseconds)
{
    eventfd_t count;
    struct pollfd wake = {.fd = acme->wake, .events = POLLIN};
    if (poll(&wake, 1, milliseconds < SLEEP_MAX_MS ? (int)milliseconds : SLEEP_MAX_MS) > 0)
        eventfd_read(acme->wake, &count);
}

static bool save_state(struct acme *acme, struct error *error)
{
    pthread_mutex_lock(&acme->lock);
    acme->shown = acme->state;
    pthread_mutex_unlock(&acme->lock);
    return acme_files_write_state(acme->environment->data_directory, &acme->state, error);
}

static void save_and_log_state(struct acme *acme)
{
    const struct log *log = acme->environment->log;
    struct arena arena = {0};
    struct error error;
    if (!save_state(acme, &error))
        log_error(log, "%s", error.message);
    const char *description = acme_state_describe(&arena, &acme->state, now(acme));
    if (acme->state.reason[0])
        log_error(log, "%s. Cure: %s", description, acme->state.cure);
    else
        log_info(log, "%s", description);
    arena_free(&arena);
}

static bool fail(struct acme *acme, const struct error *error, const char *cure)
{
    struct acme_client *client = &acme->order.client;
    return acme_client_fail(client, arena_string(client->arena, error->message), cure);
}

/* An attempt that is not on record is not made, since a restart would repeat it at once. */
static bool record_attempt(struct acme *acme)
{
    struct error error;
    return save_state(acme, &error) || fail(acme, &error, ACME_CURE_FILES);
}

static bool count_order(struct acme_order *order)
{
    struct acme *acme = CONTAINER_OF(order, struct acme, order);
    acme_state_count_order(&acme->state, now(acme));
    return record_attempt(acme);
}

static bool present_challenge(struct acme_order *order, struct slice pem)
{
    struct acme *acme = CONTAINER_OF(order, struct acme, order);
    struct error error;
    return tls_present_challenge(acme->tls, acme->current.settings.name, pem, &error) ||
           fail(acme, &error, ACME_CURE_OPENSSL);
}

static bool pause_order(struct acme_order *order, int64_t milliseconds)
{
    struct acme *acme = CONTAINER_OF(order, struct acme, order);
    int64_t end = clock_monotonic_ms() + milliseconds;
    for (int64_t left = milliseconds; left > 0 && !acme->stopping;
         left = end - clock_monotonic_ms())
        sleep_until_woken(acme, left);
    return !acme->stopping || acme_client_fail(&order->client, "the server stopped", "start it");
}

static bool load_account(struct acme *acme)
{
    struct acme_client *client = &acme->order.client;
    struct error error = {"the account's key is not a P-256 key"};
    EVP_PKEY *key =
        acme_files_account_key(client->arena, acme->environment->data_directory, &error);
    return (key && acme_client_use_key(client, key)) ||
           fail(acme, &error,
                ACME_CURE_FILES ". If acme/account.key is damaged, remove it for a new account");
}

static bool present(struct acme *acme, const struct acme_certificate *certificate,
                    struct error *error)
{
    if (!tls_present(acme->tls, certificate->pem, error))
        return false;
    acme_state_set_certificate(
        &acme->state, certificate->pem.data ? &certificate->chain : NULL, certificate->obtained_at,
        text_equal(certificate->directory, acme->current.settings.directory));
    return true;
}

/* A certificate that cannot be stored is used all the same. */
static bool install(struct acme *acme, struct slice key, struct slice chain)
{
    struct acme_client *client = &acme->order.client;
    const struct acme_settings *settings = client->settings;
    struct acme_certificate issued = {.directory = settings->directory, .obtained_at = now(acme)};
    struct error error;
    if (!x509_read_chain(client->arena, chain, acme->order.key, settings->name, &issued.chain,
                         &error))
        return acme_client_fail(
            client, arena_format(client->arena, "the new certificate is unfit: %s", error.message),
            ACME_CURE_WAIT);
    /* Judged by a slow clock, good certificates would be discarded up to the authority's limit. */
    if (issued.chain.not_before > client->authority_time + CLOCK_SKEW_SECONDS)
        return acme_client_fail(client, "the new certificate is not valid yet", ACME_CURE_WAIT);
    if (issued.chain.not_after <= issued.obtained_at)
        return acme_client_fail(client, "the new certificate has expired by this machine's time",
                                "set this machine's clock");
    issued.pem = slice_of(arena_format(client->arena, "%s%s", key.data, issued.chain.pem.data));
    if (!present(acme, &issued, &error))
        return fail(acme, &error, ACME_CURE_WAIT);
    return acme_files_write_certificate(acme->environment->data_directory, settings->name, &issued,
                                        &error) ||
           fail(acme, &error, ACME_CURE_FILES);
}

/* Each certificate gets a new key. */
static bool obtain(struct acme *acme)
{
    struct arena *arena = acme->order.client.arena;
    struct error error = {"OpenSSL cannot read a key that it made"};
    struct slice key = private_key_generate(arena, &error);
    if (!(acme->order.key = private_key_parse(arena, key)))
        return fail(acme, &error, ACME_CURE_OPENSSL);
    struct slice chain = acme_order_run(&acme->order);
    tls_present_challenge(acme->tls, NULL, SLICE_ABSENT, &error);
    return chain.data && install(acme, key, chain);
}

static void attempt(struct acme *acme)
{
    const struct acme_settings *settings = &acme->current.settings;
    struct arena arena = {0};
    acme->order = (struct acme_order){
        .before_placing = count_order, .present = present_challenge, .pause = pause_order};
    struct acme_client *client = &acme->order.client;
    *client = (struct acme_client){.arena = &arena,
                                   .clock = acme->environment->clock,
                                   .settings = settings,
                                   .outbound = acme->current.policy->outbound,
                                   .cancelled = &acme->stopping};
    client->outbound.ca_file = settings->ca_file;
    log_info(acme->environment->log, "ordering a certificate for %s from %s%s", settings->name,
             settings->directory, acme->state.expires_at ? "" : "; clients are refused until then");

    const char *event = NULL;
    acme_state_begin(&acme->state, now(acme));
    if (record_attempt(acme) && load_account(acme) && obtain(acme)) {
        acme_state_succeed(&acme->state);
        event = "certificate.issued";
    } else if (!acme->stopping || client->failure.retry_after) {
        acme_state_fail(&acme->state, &client->failure, now(acme));
        event = "certificate.failed";
    }
    if (event) {
        const char *detail = acme_state_describe(&arena, &acme->state, now(acme));
        store_audit_later(acme->environment->store,
                          &(struct audit_event){.event = event, .detail = detail});
        save_and_log_state(acme);
    }
    arena_free(&arena);
}

static void load_certificate(struct acme *acme)
{
    struct arena arena = {0};
    struct acme_certificate stored;
    struct error error;
    if (!acme_files_read_certificate(&arena, acme->environment->data_directory, acme->state.name,
                                     &stored, &error) ||
        !present(acme, &stored, &error)) {
        log_warning(acme->environment->log, "%s", error.message);
        present(acme, &(struct acme_certificate){0}, &error);
    }
    /* The process may have ended between storing the certificate and storing its success. */
    if (acme->state.renew_at > now(acme))
        acme_state_succeed(&acme->state);
    arena_free(&arena);
}

static void adopt(struct acme *acme, struct configuration fresh)
{
    struct configuration old = acme->current;
    acme->current = fresh;
    acme_state_configure(&acme->state, &fresh.settings, &fresh.policy->outbound,
                         old.policy != NULL);
    bool is_other = !text_equal(old.settings.name, fresh.settings.name) ||
                    !text_equal(old.settings.directory, fresh.settings.directory);
    policy_release(old.policy);
    if (is_other)
        load_certificate(acme);
    if (acme_state_due_at(&acme->state, now(acme)) > now(acme) &&
        (is_other || acme->state.failures))
        save_and_log_state(acme);
}

static struct configuration exchange_reloaded(struct acme *acme, struct configuration next)
{
    pthread_mutex_lock(&acme->lock);
    struct configuration previous = acme->reloaded;
    acme->reloaded = next;
    pthread_mutex_unlock(&acme->lock);
    return previous;
}

static void *run(void *context)
{
    struct acme *acme = context;
    while (!acme->stopping) {
        struct configuration reloaded = exchange_reloaded(acme, (struct configuration){0});
        if (reloaded.policy)
            adopt(acme, reloaded);
        int64_t wait_ms = 1000 * acme_state_due_at(&acme->state, now(acme)) -
                          clock_milliseconds(acme->environment->clock);
        if (wait_ms > 0)
            sleep_until_woken(acme, wait_ms);
        else
            attempt(acme);
    }
    return NULL;
}

static void release(struct acme *acme)
{
    policy_release(acme->current.policy);
    policy_release(acme->reloaded.policy);
    pthread_mutex_destroy(&acme->lock);
    if (acme->wake >= 0)
        close(acme->wake);
    free(acme);
}

struct acme *acme_start(const struct mcp_environment *environment, struct tls *tls,
                        const struct acme_settings *settings, const struct policy *policy,
                        struct error *error)
{
    struct acme *acme = memory_new(sizeof *acme);
    acme->environment = environment;
    acme->tls = tls;
    acme->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_init(&acme->lock, NULL);
    acme_files_read_state(environment->data_directory, &acme->state);
    adopt(acme, (struct configuration){*settings, policy_retain(policy)});
    acme->shown = acme->state;
    if (acme->wake >= 0 && pthread_create(&acme->thread, NULL, run, acme) == 0)
        return acme;
    error_set(error, "cannot start the thread that obtains the certificate");
    release(acme);
    return NULL;
}

void acme_configure(struct acme *acme, const struct acme_settings *settings,
                    const struct policy *policy)
{
    struct configuration fresh = {*settings, policy_retain(policy)};
    policy_release(exchange_reloaded(acme, fresh).policy);
    eventfd_write(acme->wake, 1);
}

const char *acme_describe(struct acme *acme, struct arena *arena, struct acme_state *state)
{
    pthread_mutex_lock(&acme->lock);
    *state = acme->shown;
    pthread_mutex_unlock(&acme->lock);
    return acme_state_describe(arena, state, now(acme));
}

void acme_stop(struct acme *acme)
{
    if (!acme)
        return;
    acme->stopping = true;
    eventfd_write(acme->wake, 1);
    pthread_join(acme->thread, NULL);
    release(acme);
}
