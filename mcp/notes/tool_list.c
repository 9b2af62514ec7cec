/* The tools as one table, from which their schemas and the checks of their arguments follow. */
#include "mcp/notes/methods.h"
#include "mcp/notes/tools.h"

#include <string.h>

/* A member of an object. Lists of them end with NULL. */
struct field {
    const char *name;
    const char *type;
    const char *description;
    bool optional;
    const struct field *const *items; /* the members of each element of an array */
    size_t offset;                    /* of an argument, in struct tool_arguments */
    const char *(*problem)(const char *value);
};

#define FIELDS(...) ((const struct field *const[]){__VA_ARGS__, NULL})
#define FIELD(...) (&(const struct field){.name = __VA_ARGS__})
#define OUTPUT(key, kind, meaning) FIELD(key, .type = (kind), .description = (meaning))

static const struct field title = {
    .name = "title",
    .type = "string",
    .description = "The note's exact title: one line of up to 200 characters",
    .offset = offsetof(struct tool_arguments, title),
    .problem = note_title_problem,
};

static const struct field text = {
    .name = "text",
    .type = "string",
    .description = "The whole text of the note, in Markdown",
    .offset = offsetof(struct tool_arguments, text),
};

static const struct field query = {
    .name = "query",
    .type = "string",
    .description = "Plain words, with no operators. Empty lists the latest notes",
    .offset = offsetof(struct tool_arguments, query),
};

#define URI OUTPUT("uri", "string", "The note as a resource")
#define UPDATED_AT OUTPUT("updatedAt", "string", "When it was last written, in RFC 3339 form")

static const struct tool {
    const char *name;
    const char *title;
    const char *description;
    const struct field *const *input; /* all are required strings */
    const struct field *const *output;
    bool read_only;
    bool uses_notebook;
    notes_tool *run;
} tools[] = {
    {
        .name = "notes_search",
        .title = "Search notes",
        .description = "Finds the user's notes that hold every word of the query, in the title or "
                       "the text. A word also finds longer words that start with it, so a few "
                       "short key words work best.",
        .input = FIELDS(&query),
        .output = FIELDS(FIELD("notes", .type = "array",
                               .description = "Matches in the title first, then the latest",
                               .items = FIELDS(&title, URI, UPDATED_AT,
                                               OUTPUT("excerpt", "string", "A part of the text"))),
                         OUTPUT("more", "boolean", "Whether further notes match")),
        .read_only = true,
        .uses_notebook = true,
        .run = notes_tool_search,
    },
    {
        .name = "notes_read",
        .title = "Read a note",
        .description = "Returns the whole text of one of the user's notes.",
        .input = FIELDS(&title),
        .output = FIELDS(&title, URI, &text, UPDATED_AT),
        .read_only = true,
        .uses_notebook = true,
        .run = notes_tool_read,
    },
    {
        .name = "notes_write",
        .title = "Write a note",
        .description = "Saves a note, replacing any that has the same title. To add to a note, "
                       "read it first and write back the whole text.",
        .input = FIELDS(&title, &text),
        .output = FIELDS(&title, URI, OUTPUT("created", "boolean", "False if it replaced a note")),
        .uses_notebook = true,
        .run = notes_tool_write,
    },
    {
        .name = "notes_delete",
        .title = "Delete a note",
        .description = "Deletes a note for good. The user may be asked to confirm.",
        .input = FIELDS(&title),
        .output = FIELDS(&title, OUTPUT("deleted", "boolean", "False if the user said no")),
        .uses_notebook = true,
        .run = notes_tool_delete,
    },
    {
        .name = "whoami",
        .title = "Who am I",
        .description = "Tells who is signed in, through which client, and with what access.",
        .input = (const struct field *const[]){NULL},
        .output = FIELDS(OUTPUT("user", "string", "The user's name, or client:ID for a machine"),
                         OUTPUT("subject", "string", "The permanent id of that user or machine"),
                         FIELD("clientId", .type = "string", .optional = true,
                               .description = "The OAuth client; absent for a personal token"),
                         OUTPUT("scope", "string", "The scopes held, separated by spaces")),
        .read_only = true,
        .run = notes_tool_whoami,
    },
};

/* Recurses only as deep as the table above nests. */
static void write_schema(struct buffer *out, const char *key, const struct field *const *fields)
{
    write_object(out, key);
    write_text(out, "type", "object");
    write_object(out, "properties");
    for (const struct field *const *field = fields; *field; field++) {
        write_object(out, (*field)->name);
        write_text(out, "type", (*field)->type);
        write_text(out, "description", (*field)->description);
        if ((*field)->items)
            write_schema(out, "items", (*field)->items);
        write_object_end(out);
    }
    write_object_end(out);
    write_array(out, "required");
    for (const struct field *const *field = fields; *field; field++)
        write_text(out, NULL, (*field)->optional ? NULL : (*field)->name);
    write_array_end(out);
    write_object_end(out);
}

static void write_tool(struct buffer *out, const struct tool *tool)
{
    write_object(out, NULL);
    write_text(out, "name", tool->name);
    write_text(out, "title", tool->title);
    write_text(out, "description", tool->description);
    write_schema(out, "inputSchema", tool->input);
    write_schema(out, "outputSchema", tool->output);
    write_object(out, "annotations");
    write_boolean(out, "readOnlyHint", tool->read_only);
    write_boolean(out, "destructiveHint", !tool->read_only);
    write_boolean(out, "idempotentHint", true);
    write_boolean(out, "openWorldHint", false);
    write_object_end(out);
    write_object_end(out);
}

const struct catalogue_tool *notes_describe_tools(struct arena *arena, size_t *count)
{
    struct catalogue_tool *entries = arena_array(arena, COUNT_OF(tools), sizeof *entries);
    for (size_t index = 0; index < COUNT_OF(tools); index++) {
        struct buffer definition = {0};
        write_tool(&definition, &tools[index]);
        entries[index] = (struct catalogue_tool){
            .name = tools[index].name,
            .read_only = tools[index].read_only,
            .definition = arena_slice(arena, buffer_slice(&definition)),
        };
        buffer_free(&definition);
    }
    *count = COUNT_OF(tools);
    return entries;
}

void notes_list_tools(struct notes_request *request)
{
    if (!notes_check_first_page(request))
        return;
    write_array(&request->result, "tools");
    for (size_t index = 0; index < COUNT_OF(tools); index++)
        write_tool(&request->result, &tools[index]);
    write_array_end(&request->result);
}

static const struct tool *find_tool(struct slice name)
{
    for (size_t index = 0; index < COUNT_OF(tools); index++) {
        if (span_is(name, tools[index].name))
            return &tools[index];
    }
    return NULL;
}

enum lane notes_tool_lane(struct slice params)
{
    const struct tool *tool = find_tool(span_get(params, "name"));
    if (!tool || !tool->uses_notebook)
        return LANE_LOOP;
    if (tool->run == notes_tool_search)
        return LANE_SEARCH;
    return tool->read_only ? LANE_READ : LANE_SERVICE;
}

/* Returns NULL, or why the tool cannot run. Members that it does not know are ignored. */
static const char *read_arguments(struct arena *arena, const struct tool *tool, struct slice given,
                                  struct tool_arguments *arguments)
{
    for (const struct field *const *each = tool->input; *each; each++) {
        const struct field *field = *each;
        struct slice span = span_get(given, field->name);
        if (span_type(span) != SPAN_STRING)
            return arena_format(arena, "\"%s\" is required, and must be a string", field->name);
        const char *value = span_text(arena, span);
        if (!value)
            return arena_format(arena, "\"%s\" cannot hold NUL or a lone surrogate", field->name);
        const char *problem = field->problem ? field->problem(value) : NULL;
        if (problem)
            return problem;
        memcpy((char *)arguments + field->offset, &value, sizeof value);
    }
    return NULL;
}

/* The text repeats the structured result, for clients that read nothing else. */
static void run_tool(struct notes_request *request, const struct tool *tool,
                     const struct tool_arguments *arguments)
{
    struct buffer structured = {0};
    write_object(&structured, NULL);
    size_t empty_length = structured.length;
    tool->run(request, arguments, &structured);
    if (structured.length > empty_length) {
        write_object_end(&structured);
        struct buffer *out = &request->result;
        write_array(out, "content");
        write_object(out, NULL);
        write_text(out, "type", "text");
        write_bytes(out, "text", buffer_slice(&structured));
        write_object_end(out);
        write_array_end(out);
        write_span(out, "structuredContent", buffer_slice(&structured));
    }
    buffer_free(&structured);
}

void notes_call_tool(struct notes_request *request)
{
    const struct tool *tool = find_tool(span_get(request->params, "name"));
    if (!tool) {
        notes_refuse(request, RPC_INVALID_PARAMS, "Unknown tool");
        return;
    }
    struct slice given = span_get(request->params, "arguments");
    if (given.data && span_type(given) != SPAN_OBJECT && span_type(given) != SPAN_NULL) {
        notes_refuse(request, RPC_INVALID_PARAMS, "\"arguments\" must be an object");
        return;
    }
    struct tool_arguments arguments = {0};
    const char *problem = tool->uses_notebook && !request->principal.user_id
                              ? "A machine client has no notebook; sign in as a user"
                              : read_arguments(&request->arena, tool, given, &arguments);
    if (problem)
        notes_tool_error(request, problem);
    else
        run_tool(request, tool, &arguments);
}
