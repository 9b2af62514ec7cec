/*
 * NAME=value        # unquoted: trimmed, up to a "#" that follows a space
 * NAME='value'      # or in backticks: as written, over any number of lines
 * NAME="value"      # the same, but \n and \r are line breaks
 * export NAME=value
 * NAME: value
 *
 * No message here holds a value, since most are secrets.
 */
#include "app/config/dotenv.h"

#include "app/config/text.h"
#include "core/base/map.h"

#include <string.h>

#define BLANKS " \t"
#define QUOTES "'\"`"

struct parser {
    struct reader *reader;
    const char *path;
    struct slice text; /* NUL-terminated, with "\n" for every line end */
    const char *at;
};

static struct slice with_plain_line_ends(struct arena *arena, struct slice text)
{
    char *plain = arena_new(arena, text.length + 1);
    size_t length = 0;
    for (size_t i = 0; i < text.length; i++)
        if (!slice_starts_with(slice_after(text, i), "\r\n"))
            plain[length++] = (char)(text.data[i] == '\r' ? '\n' : text.data[i]);
    return (struct slice){plain, length};
}

static const char *about_line(const struct parser *parser, const char *message)
{
    size_t offset = (size_t)(parser->at - parser->text.data);
    return arena_format(parser->reader->arena, "%s:%zu: %s", parser->path,
                        config_text_position(parser->text, offset).line, message);
}

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, BLANKS);
}

static bool is_end_of_value(const char *at)
{
    at = skip_blanks(at);
    return !*at || *at == '\n' || *at == '#';
}

/*
 * The quote that closes the one at `open`, with at most a comment after it; or NULL. One after a
 * backslash closes the value only if no later one can, as in 'C:\data\'.
 */
static const char *closing_quote(const char *open)
{
    const char *closing = NULL;
    for (const char *quote = open; (quote = strchr(quote + 1, *open));) {
        if (is_end_of_value(quote + 1))
            closing = quote;
        if (quote[-1] != '\\')
            break;
    }
    return closing;
}

static const char *unquote(struct arena *arena, struct slice quoted)
{
    char *value = arena_new(arena, quoted.length);
    char *out = value;
    const char *end = quoted.data + quoted.length - 1;
    for (const char *in = quoted.data + 1; in < end; in++) {
        if (quoted.data[0] == '"' && in[0] == '\\' && (in[1] == 'n' || in[1] == 'r'))
            *out++ = *++in == 'n' ? '\n' : '\r';
        else
            *out++ = *in;
    }
    return value;
}

/* The libraries disagree on a "#" inside a word. It stays, since it may be part of a password. */
static struct slice take_rest_of_line(struct parser *parser)
{
    const char *start = parser->at;
    const char *end = start;
    while (*end && *end != '\n' && !(*end == '#' && strchr(BLANKS, end[-1])))
        end++;
    struct slice value = slice_trim((struct slice){start, (size_t)(end - start)});
    if (slice_contains(value, '#'))
        log_warning(parser->reader->log, "%s",
                    about_line(parser, "the \"#\" is taken as part of the value; put the value in "
                                       "quotes, or a space before a comment"));
    return value;
}

/* For a line such as NAME="value"; NULL if it has no second quote. */
static const char *take_to_last_quote(struct parser *parser)
{
    const char *start = parser->at;
    const char *last = memrchr(start + 1, *start, strcspn(start + 1, "\n"));
    if (!last)
        return NULL;
    log_warning(parser->reader->log, "%s",
                about_line(parser, "what follows the closing quote is ignored"));
    return unquote(parser->reader->arena, (struct slice){start, (size_t)(last - start) + 1});
}

/* NULL if a quote is left open. Otherwise moves to the value's last line. */
static const char *take_value(struct parser *parser)
{
    struct arena *arena = parser->reader->arena;
    const char *start = parser->at = skip_blanks(parser->at);
    bool is_quoted = *start && strchr(QUOTES, *start);
    const char *closing = is_quoted ? closing_quote(start) : NULL;
    if (closing) {
        parser->at = closing;
        return unquote(arena, (struct slice){start, (size_t)(closing - start) + 1});
    }
    struct slice value = take_rest_of_line(parser);
    if (!is_quoted || *start == '`')
        return arena_text(arena, value);
    /* People put JSON in quotes without escaping its own. */
    bool is_closed = value.length > 1 && value.data[value.length - 1] == *start;
    return is_closed ? unquote(arena, value) : take_to_last_quote(parser);
}

/* NULL unless a name is followed by "=" or ": ". Otherwise moves past that. */
static const char *take_name(struct parser *parser)
{
    const char *start = skip_blanks(parser->at);
    if (strncmp(start, "export", strlen("export")) == 0) {
        const char *next = skip_blanks(start + strlen("export"));
        start = next > start + strlen("export") && *next != '=' ? next : start;
    }
    struct slice name = {start, strcspn(start, BLANKS "=\n")};
    const char *after = skip_blanks(start + name.length);
    if (slice_ends_with(name, ":") && *after != '=')
        name.length--;
    else if (*after++ != '=')
        return NULL;
    parser->at = after;
    return name.length ? arena_text(parser->reader->arena, name) : NULL;
}

static const char *take_variable(struct parser *parser, struct map *seen,
                                 struct variables *variables)
{
    const char *name = take_name(parser);
    if (!name)
        return about_line(parser, "this line is not KEY=VALUE");
    const char *value = take_value(parser);
    if (!value)
        return about_line(parser, "this value does not end with the quote that it starts with");
    if (!text_is_valid(slice_of(name)) || !text_is_valid(slice_of(value)))
        return about_line(parser, "this line is not UTF-8; save the file as UTF-8");
    struct variable *variable = map_get(seen, slice_of(name));
    if (!variable) {
        variable = &variables->items[variables->count++];
        map_put(seen, slice_of(name), variable);
    }
    *variable = (struct variable){name, value};
    return NULL;
}

const char *dotenv_read(struct reader *reader, const char *path, struct variables *variables)
{
    struct error failure;
    struct slice saved = reader_load_secret(reader, path, &failure);
    if (!saved.data)
        return arena_string(reader->arena, failure.message);
    if (slice_contains(saved, '\0'))
        return arena_format(reader->arena, "%s holds a NUL byte; save it as UTF-8", path);
    struct slice text = with_plain_line_ends(reader->arena, saved);
    variables->items =
        arena_array(reader->arena, text.length / strlen("A=\n") + 1, sizeof *variables->items);

    struct parser parser = {reader, path, text, text.data};
    struct map seen = {0};
    const char *problem = NULL;
    while (*parser.at && !problem) {
        if (!is_end_of_value(parser.at))
            problem = take_variable(&parser, &seen, variables);
        parser.at = strchrnul(parser.at, '\n');
        parser.at += *parser.at == '\n';
    }
    map_free(&seen);
    return problem;
}
