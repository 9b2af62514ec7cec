#include "app/config/metrics.h"

#include "app/config/file.h"

/* The token must be long, because guesses at it are not throttled. */
#define TOKEN_BYTES_MIN 20

static bool is_token(struct slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] <= ' ' || text.data[i] > '~')
            return false;
    return text.length >= TOKEN_BYTES_MIN;
}

static bool read_token_file(struct reader *reader, const struct item *item, void *target)
{
    const char *path = NULL;
    if (!read_path(reader, item, &path))
        return false;
    struct error error;
    struct slice text = reader_load_secret(reader, path, &error);
    if (!text.data)
        return reader_fail(reader, item->value, "%s", error.message);
    struct slice token = slice_trim(text);
    *(const char **)target = arena_text(reader->arena, token);
    return is_token(token) || reader_fail(reader, item->value,
                                          "%s must hold one word of %d characters or more, such as "
                                          "`openssl rand -hex 32` prints",
                                          path, TOKEN_BYTES_MIN);
}

bool read_metrics(struct reader *reader, const struct item *item, void *file)
{
    static const struct setting table[] = {
        {"tokenFile", read_token_file, offsetof(struct policy, metrics_token)},
        {0},
    };
    return reader_fill(reader, item, table, ((struct config_file *)file)->policy, "\"metrics\"");
}
