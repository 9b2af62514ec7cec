#include "app/acme/state.h"

#include "app/console/view.h"
#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/base/memory.h"
#include "core/base/utc.h"
#include "core/crypto/digest.h"

#include <string.h>

#define SHORT_LIFETIME_SECONDS (10 * INT64_C(86400))
#define SHORTEST_WAIT_SECONDS 2
#define ORDERS_AT_WILL 4
#define RELOAD_WAIT_SECONDS 900
#define TIME_MAX INT64_C(300000000000) /* later than any date of X.509 */

/* After the first failure, the second, and so on. The last wait repeats. */
static const int64_t waits_without_order[] = {2, 4, 8, 15, 30, 60, 120, 300, 900};
static const int64_t waits_after_order[] = {10, 120, 900, 3600, 10800, 21600};

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t greatest(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Keeps as many whole characters as fit. */
static void set_text(char *field, size_t size, const char *text)
{
    struct slice fitting = slice_first(slice_of(text), size - 1);
    struct slice rest = fitting;
    for (uint32_t character; utf8_next(&rest, &character);)
        ;
    memset(field, 0, size);
    memcpy(field, text, fitting.length - rest.length);
}

static const char *digest_text(struct arena *arena, const char *text)
{
    struct digest digest = digest_of(slice_of(text));
    return base64url_text(arena, digest_slice(&digest));
}

void acme_state_configure(struct acme_state *state, const struct acme_settings *settings,
                          const struct outbound_settings *outbound, bool is_reload)
{
    struct arena arena = {0};
    const char *directory = digest_text(&arena, settings->directory);
    const char *others =
        digest_text(&arena, arena_format(&arena, "%s %s %s", settings->email ? settings->email : "",
                                         settings->ca_file ? settings->ca_file : "",
                                         outbound->proxy ? outbound->proxy : ""));
    if (!text_equal(state->name, settings->name) || !text_equal(state->directory, directory))
        *state = (struct acme_state){0};
    if (is_reload || !text_equal(state->settings, others)) {
        int64_t wait = state->orders < ORDERS_AT_WILL ? 0 : RELOAD_WAIT_SECONDS;
        state->retry_at = least(state->retry_at, state->attempted_at + wait);
    }
    set_text(state->name, sizeof state->name, settings->name);
    set_text(state->directory, sizeof state->directory, directory);
    set_text(state->settings, sizeof state->settings, others);
    arena_free(&arena);
}

/*
 * A third of the lifetime is left for failures, or half of a short one. It counts from when the
 * certificate came, so neither backdating nor a fast clock makes a new certificate due at once.
 */
void acme_state_set_certificate(struct acme_state *state, const struct x509_chain *chain,
                                int64_t obtained_at, bool is_from_directory)
{
    state->expires_at = chain ? chain->not_after : 0;
    state->lifetime = state->renew_at = 0;
    if (!chain || !is_from_directory)
        return;
    int64_t start = least(greatest(chain->not_before, obtained_at), chain->not_after);
    int64_t lifetime = state->lifetime = chain->not_after - start;
    int64_t used = lifetime < SHORT_LIFETIME_SECONDS ? lifetime / 2 : lifetime - lifetime / 3;
    state->renew_at = start + greatest(used, SHORTEST_WAIT_SECONDS);
}

static int64_t due_at(const struct acme_state *state)
{
    return greatest(state->renew_at, greatest(state->retry_at, state->allowed_at));
}

int64_t acme_state_due_at(struct acme_state *state, int64_t now)
{
    int64_t set_back = greatest(state->attempted_at - now, 0);
    state->attempted_at -= set_back;
    state->retry_at = greatest(state->retry_at - set_back, 0);
    state->allowed_at = greatest(state->allowed_at - set_back, 0);
    return due_at(state);
}

/* However short-lived a certificate is, several attempts fit in before it expires. */
static void wait_from(struct acme_state *state, int64_t now, int64_t seconds)
{
    if (state->lifetime)
        seconds = least(seconds, greatest(state->lifetime / 10, SHORTEST_WAIT_SECONDS));
    state->attempted_at = now;
    state->retry_at = now + seconds;
}

void acme_state_begin(struct acme_state *state, int64_t now)
{
    state->failures++;
    state->reason[0] = state->cure[0] = '\0';
    int64_t place = least(state->failures, COUNT_OF(waits_without_order)) - 1;
    wait_from(state, now, waits_without_order[place]);
}

void acme_state_count_order(struct acme_state *state, int64_t now)
{
    state->orders++;
    wait_from(state, now, waits_after_order[least(state->orders, COUNT_OF(waits_after_order)) - 1]);
}

void acme_state_fail(struct acme_state *state, const struct acme_failure *failure, int64_t now)
{
    wait_from(state, now, state->retry_at - state->attempted_at);
    /* `now` is rounded down. */
    state->allowed_at = failure->retry_after ? now + failure->retry_after + 1 : 0;
    set_text(state->reason, sizeof state->reason, failure->reason);
    set_text(state->cure, sizeof state->cure, failure->cure);
}

void acme_state_succeed(struct acme_state *state)
{
    state->failures = state->orders = 0;
    state->attempted_at = state->retry_at = state->allowed_at = 0;
    state->reason[0] = state->cure[0] = '\0';
}

const char *acme_state_describe(struct arena *arena, const struct acme_state *state, int64_t now)
{
    const char *held = arena_format(arena, "there is no certificate for %s yet", state->name);
    if (state->expires_at)
        held = arena_format(arena, "the certificate for %s %s %s UTC", state->name,
                            now > state->expires_at ? "expired at" : "is valid until",
                            utc_text(arena, state->expires_at));
    const char *next = utc_text(arena, due_at(state));
    if (state->reason[0])
        return arena_format(arena, "%s; the last attempt failed, and the next is at %s UTC: %s",
                            held, next, state->reason);
    if (due_at(state) <= now)
        return arena_format(arena, "%s; one is being ordered", held);
    if (state->failures)
        return arena_format(arena, "%s; an attempt has not finished, and the next is at %s UTC",
                            held, next);
    return arena_format(arena, "%s; its renewal is due at %s UTC", held, next);
}

struct field {
    const char *key;
    size_t offset;
    size_t size; /* of a text; 0 for a number */
};

static const struct field fields[] = {
    {"name", offsetof(struct acme_state, name), ACME_NAME_BYTES},
    {"directory", offsetof(struct acme_state, directory), ACME_DIGEST_BYTES},
    {"settings", offsetof(struct acme_state, settings), ACME_DIGEST_BYTES},
    {"expiresAt", offsetof(struct acme_state, expires_at), 0},
    {"renewAt", offsetof(struct acme_state, renew_at), 0},
    {"failures", offsetof(struct acme_state, failures), 0},
    {"orders", offsetof(struct acme_state, orders), 0},
    {"attemptedAt", offsetof(struct acme_state, attempted_at), 0},
    {"retryAt", offsetof(struct acme_state, retry_at), 0},
    {"allowedAt", offsetof(struct acme_state, allowed_at), 0},
    {"reason", offsetof(struct acme_state, reason), ACME_REASON_BYTES},
    {"cure", offsetof(struct acme_state, cure), ACME_CURE_BYTES},
};

json_t *acme_state_to_json(struct arena *arena, const struct acme_state *state)
{
    json_t *json = arena_json(arena, json_object());
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        const void *member = (const char *)state + field->offset;
        json_object_set_new(json, field->key,
                            field->size ? json_string(member)
                                        : json_integer(*(const int64_t *)member));
    }
    return json;
}

bool acme_state_from_json(const json_t *json, struct acme_state *state)
{
    struct acme_state found = {0};
    *state = found;
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        void *member = (char *)&found + field->offset;
        const json_t *value = json_object_get(json, field->key);
        int64_t number = json_is_integer(value) ? json_integer_value(value) : -1;
        if (field->size && json_is_string(value))
            set_text(member, field->size, json_string_value(value));
        else if (!field->size && number >= 0 && number < TIME_MAX)
            *(int64_t *)member = number;
        else
            return false;
    }
    *state = found;
    return true;
}
