#include "core/policy/connection.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

const struct secret_setting *connection_secret_named(const struct connection_settings *settings,
                                                     const char *name)
{
    for (size_t i = 0; i < settings->secret_count; i++)
        if (text_equal(settings->secrets[i].name, name))
            return &settings->secrets[i];
    return NULL;
}

struct strings connection_secret_names(struct arena *arena,
                                       const struct connection_settings *settings)
{
    const char **names = arena_array(arena, settings->secret_count, sizeof *names);
    for (size_t i = 0; i < settings->secret_count; i++)
        names[i] = settings->secrets[i].name;
    return (struct strings){names, settings->secret_count};
}

const char *secret_clean(struct slice *value, bool for_header)
{
    if (slice_starts_with(*value, BYTE_ORDER_MARK))
        *value = slice_after(*value, sizeof BYTE_ORDER_MARK - 1);
    *value = slice_trim(*value);
    if (!value->length)
        return "is empty";
    if (value->length > SECRET_BYTES_MAX)
        return "is longer than 16 KiB";
    if (!text_is_valid(*value))
        return "is not UTF-8 text";
    uint32_t character;
    for (struct slice rest = *value; utf8_next(&rest, &character);) {
        bool is_layout = character == '\n' || character == '\r' || character == '\t';
        if (is_layout && for_header)
            return "holds a line break or a tab, which a header cannot carry";
        if (!is_layout && text_character_is_hidden(character))
            return "holds an invisible or control character; copy it again";
    }
    return NULL;
}
