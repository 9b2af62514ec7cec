#include "mcp/backend/bundle/uri_template.h"

#include <string.h>

static size_t count_slashes(struct slice text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += text.data[i] == '/';
    return count;
}

/* Takes `literal` off `rest`: from its start, from its end, or else where it first occurs. */
static bool take_literal(struct slice *rest, struct slice literal, bool is_first, bool is_last)
{
    if (literal.length > rest->length)
        return false;
    size_t spare = rest->length - literal.length;
    if (is_last)
        return (!is_first || spare == 0) && slice_equal(slice_after(*rest, spare), literal);
    const char *found =
        memmem(rest->data, is_first ? literal.length : rest->length, literal.data, literal.length);
    if (found)
        *rest = slice_after(*rest, (size_t)(found - rest->data) + literal.length);
    return found != NULL;
}

bool uri_template_matches(struct slice template, const char *uri, bool strictly)
{
    struct slice rest = slice_of(uri);
    size_t slashes = 0;
    bool allows_slashes = !strictly;
    struct slice literal;
    for (bool is_first = true; slice_next(&template, '{', &literal); is_first = false) {
        struct slice expression = SLICE_ABSENT;
        bool is_last = !slice_next(&template, '}', &expression);
        if ((!is_last && !template.data) || !take_literal(&rest, literal, is_first, is_last))
            return false;
        slashes += count_slashes(literal);
        allows_slashes |= expression.length > 0 && strchr("+#/?&", expression.data[0]);
    }
    return allows_slashes || slashes == count_slashes(slice_of(uri));
}
