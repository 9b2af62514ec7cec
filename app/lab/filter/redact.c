#include "app/lab/filter/redact.h"

#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/crypto/digest.h"

#include <ctype.h>
#include <string.h>

/* 256 bits are 43 characters of base64url, and so is the shortest PKCE verifier. */
#define SECRET_LENGTH_MIN 40

#define TEXT_BYTES_MAX 400
#define MEMBERS_MAX 48
#define NESTED_VALUES_MAX 128
#define DEPTH_MAX 4

static const char *mark(struct redactor redactor, struct slice secret)
{
    struct digest hash = digest_of(slice_of(
        arena_format(redactor.arena, "%s %.*s", redactor.salt, (int)secret.length, secret.data)));
    return arena_format(redactor.arena, "[secret %02x%02x%02x%02x%02x]", hash.bytes[0],
                        hash.bytes[1], hash.bytes[2], hash.bytes[3], hash.bytes[4]);
}

const char *redact_secret(struct redactor redactor, const char *secret)
{
    return secret ? mark(redactor, slice_of(secret)) : NULL;
}

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || (byte && strchr("-._~", byte));
}

/* Long names and hosts are in lower case, and random base64url never is. */
static bool looks_secret(struct slice word)
{
    bool has_capital = false;
    for (size_t i = 0; i < word.length; i++)
        has_capital |= isupper((unsigned char)word.data[i]) != 0;
    return has_capital && word.length >= SECRET_LENGTH_MIN;
}

const char *redact_line(struct redactor redactor, struct slice line)
{
    struct buffer out = {0};
    while (line.length) {
        bool is_word = is_word_byte(line.data[0]);
        struct slice run = slice_first(line, 1);
        while (run.length < line.length && is_word_byte(line.data[run.length]) == is_word)
            run.length++;
        text_append_visible(&out, looks_secret(run) ? slice_of(mark(redactor, run)) : run);
        line = slice_after(line, run.length);
    }
    const char *text = arena_text(redactor.arena, buffer_slice(&out));
    buffer_free(&out);
    return text;
}

static bool holds(struct slice text, const char *part)
{
    return memmem(text.data, text.length, part, strlen(part)) != NULL;
}

const char *redact_output(struct redactor redactor, struct slice output)
{
    struct buffer out = {0};
    bool in_key = false;
    for (struct slice line; slice_next(&output, '\n', &line);) {
        in_key |= holds(line, "-----BEGIN");
        buffer_append_text(&out, in_key ? "[key]" : redact_line(redactor, line));
        buffer_append_text(&out, output.data ? "\n" : "");
        in_key &= !holds(line, "-----END");
    }
    const char *text = arena_text(redactor.arena, buffer_slice(&out));
    buffer_free(&out);
    return text;
}

/* With the method "plain", a challenge is its verifier. */
static bool is_secret_name(const char *name)
{
    static const char *const endings[] = {"token",    "secret",    "password",
                                          "verifier", "challenge", "assertion"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (slice_ends_with(slice_of(name), endings[i]))
            return true;
    return text_equal(name, "code") || text_equal(name, "device_code");
}

/*
 * The text is redacted before it is shortened, since redaction would not recognize half a secret.
 */
static const char *short_text(struct redactor redactor, struct slice text)
{
    const char *whole = redact_line(redactor, text);
    if (strlen(whole) <= TEXT_BYTES_MAX)
        return whole;
    struct slice front = {whole, TEXT_BYTES_MAX};
    while (!text_is_valid(front))
        front.length--;
    return arena_format(redactor.arena, "%.*s...", (int)front.length, front.data);
}

struct copier {
    struct redactor redactor;
    size_t nested_values;
};

static json_t *copy(struct copier *copier, const json_t *value, const char *name, unsigned depth)
{
    struct redactor redactor = copier->redactor;
    if (depth > DEPTH_MAX || (depth > 1 && ++copier->nested_values > NESTED_VALUES_MAX))
        return json_string("...");
    if (json_is_string(value)) {
        struct slice text = {json_string_value(value), json_string_length(value)};
        return json_string(is_secret_name(name) ? mark(redactor, text)
                                                : short_text(redactor, text));
    }
    if (json_is_array(value)) {
        json_t *array = json_array();
        for (size_t i = 0; i < json_array_size(value) && i < MEMBERS_MAX; i++)
            json_array_append_new(array, copy(copier, json_array_get(value, i), name, depth + 1));
        return array;
    }
    if (!json_is_object(value))
        return json_deep_copy(value);
    json_t *object = json_object();
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member) {
        if (json_object_size(object) < MEMBERS_MAX)
            json_object_set_new(object, short_text(redactor, slice_of(key)),
                                copy(copier, member, key, depth + 1));
    }
    return object;
}

json_t *redact_json(struct redactor redactor, const json_t *value)
{
    return copy(&(struct copier){.redactor = redactor}, value, "", 0);
}
