/*
 * The first of these places that a file has holds its servers:
 *
 *     "mcpServers", "servers" or "mcp": {"servers"}    most clients, VS Code, OpenCode 2
 *     "context_servers"                                Zed
 *     "mcp"                                            OpenCode 1
 *     the top level                                    a bare map, as in a plugin's .mcp.json
 */
#include "app/config/servers.h"

#include "app/config/restrictions.h"

static const struct setting mcp_settings[] = {
    {"servers", read_elsewhere, 0},
    {"allowed", read_elsewhere, 0},
    {"excluded", read_elsewhere, 0},
    {"inputs", NULL, 0},
    {0},
};

static bool looks_like_server(struct slice value)
{
    static const char *const types[] = {"stdio", "local", "remote", "http", "sse", NULL};
    static const char *const texts[] = {"command", "url", "httpUrl", "serverUrl", "builtin", NULL};
    for (const char *const *key = texts; *key; key++)
        if (span_type(span_get(value, *key)) == SPAN_STRING)
            return true;
    struct slice command = span_get(value, "command");
    return span_type(command) == SPAN_ARRAY ||
           span_type(span_get(command, "path")) == SPAN_STRING ||
           span_type(span_get(value, "args")) == SPAN_ARRAY ||
           span_is_among(span_get(value, "type"), types) ||
           span_is_among(span_get(span_get(value, "transport"), "type"), types);
}

/* The first thing in `value`, at any depth, that looks like a server; or absent. */
static struct slice find_any_server(struct slice value)
{
    if (looks_like_server(value) || span_get(value, "serverCommand").data)
        return value;
    struct slice found = SLICE_ABSENT;
    struct span_member member;
    for (struct slice rest = span_inside(value);
         !found.data && (span_type(value) == SPAN_ARRAY ? span_next_element(&rest, &member.value)
                                                        : span_next_member(&rest, &member));)
        found = find_any_server(member.value);
    return found;
}

static bool read_standard_section(struct reader *reader, struct slice object, const char *name,
                                  struct config_file *file)
{
    struct item section = item_member(object, name);
    return !section.name || read_item(reader, &section, &file->servers);
}

/*
 * Takes the members of `object` as the servers, if some look like one and the others are objects
 * too or are keys of `table`. One that is misspelt then gets its error.
 */
static bool take_map(struct reader *reader, const struct item *object, const struct setting *table,
                     struct config_file *file)
{
    struct item *members = NULL;
    size_t count = 0;
    if (!reader_members(reader, object, &members, &count))
        return false;
    size_t taken = 0;
    bool has_server = false;
    for (size_t i = 0; i < count; i++) {
        bool is_server = looks_like_server(members[i].value);
        /* OpenCode switches on or off, by its name alone, a server that another file describes. */
        enum span_type enabled = span_type(span_get(members[i].value, "enabled"));
        has_server |= is_server || (enabled != SPAN_ABSENT && table == mcp_settings);
        if (!is_server && (setting_find(table, members[i].name) ||
                           setting_find(restriction_settings, members[i].name)))
            continue;
        if (span_type(members[i].value) != SPAN_OBJECT)
            return true;
        if (is_server || enabled != SPAN_TRUE)
            members[taken++] = members[i];
    }
    if (has_server) {
        file->servers = *object;
        file->entries = members;
        file->entry_count = taken;
    }
    return true;
}

static void drop_zed_extensions(struct reader *reader, struct config_file *file)
{
    size_t kept = 0;
    for (size_t i = 0; i < file->entry_count; i++) {
        const struct item *entry = &file->entries[i];
        if (looks_like_server(entry->value) || !span_get(entry->value, "settings").data)
            file->entries[kept++] = *entry;
        else
            reader_warn(reader, entry->key,
                        "\"%s\" is not served: it is an extension that only Zed can start. Give "
                        "it a \"command\" or a \"url\"",
                        entry->name);
    }
    file->entry_count = kept;
}

/* ~/.claude.json has a set of servers for each project, and postern cannot know which is meant. */
static const char *describe_claude_projects(struct reader *reader, struct slice root)
{
    struct span_member project;
    for (struct slice rest = span_inside(span_get(root, "projects"));
         span_next_member(&rest, &project);)
        if (find_any_server(span_get(project.value, "mcpServers")).data)
            return arena_format(
                reader->arena,
                "%s: this is Claude Code's own file, and the servers that it keeps under "
                "\"projects\", as for %s, are not served. Copy a project's \"mcpServers\" to a "
                ".mcp.json in its folder, and give that file to --config",
                reader_position(reader, project.key), arena_text(reader->arena, project.key));
    return NULL;
}

static const char *describe_overlooked(struct reader *reader, struct slice root)
{
    struct slice server = find_any_server(root);
    if (!server.data)
        return NULL;
    return arena_format(reader->arena,
                        "%s: this looks like a server, but postern reads none from here. Put it "
                        "in \"mcpServers\": { \"NAME\": { ... } } at the top level",
                        reader_position(reader, server));
}

bool servers_find(struct reader *reader, const struct item *root, const struct setting *top_level,
                  struct config_file *file)
{
    struct item mcp = item_member(root->value, "mcp");
    struct item zed = item_member(root->value, "context_servers");
    if (!read_standard_section(reader, root->value, "mcpServers", file) ||
        !read_standard_section(reader, root->value, "servers", file) ||
        !read_standard_section(reader, mcp.value, "servers", file))
        return false;
    bool is_zeds = zed.name && !file->servers.name;
    if (is_zeds)
        file->servers = zed;
    else if (zed.name)
        reader_warn(reader, zed.key, "\"%s\" is ignored, since the file has \"%s\"", zed.name,
                    file->servers.name);
    if ((file->servers.name &&
         !reader_members(reader, &file->servers, &file->entries, &file->entry_count)) ||
        (!file->servers.name && mcp.name && !looks_like_server(mcp.value) &&
         !take_map(reader, &mcp, mcp_settings, file)) ||
        (!file->servers.name && !take_map(reader, root, top_level, file)))
        return false;
    if (is_zeds)
        drop_zed_extensions(reader, file);

    const char *projects = describe_claude_projects(reader, root->value);
    if (!file->entry_count)
        file->overlooked = projects ? projects : describe_overlooked(reader, root->value);
    else if (projects)
        log_warning(reader->log, "%s", projects);
    return restrictions_check_names(reader, file->entries, file->entry_count);
}

static bool is_entry(const struct config_file *file, const struct item *member)
{
    for (size_t i = 0; i < file->entry_count; i++)
        if (file->entries[i].key.data == member->key.data)
            return true;
    return false;
}

bool servers_fill_rest(struct reader *reader, const struct item *object,
                       const struct setting *table, struct config_file *file)
{
    struct item *members = NULL;
    size_t count = 0;
    bool valid = reader_members(reader, object, &members, &count);
    for (size_t i = 0; valid && i < count; i++) {
        bool is_restriction = table != mcp_settings && !setting_find(table, members[i].name) &&
                              setting_find(restriction_settings, members[i].name);
        valid = is_entry(file, &members[i]) ||
                reader_fill_member(reader, &members[i],
                                   is_restriction ? restriction_settings : table, file, NULL);
    }
    return valid;
}

bool read_mcp_section(struct reader *reader, const struct item *item, void *file)
{
    return servers_fill_rest(reader, item, mcp_settings, file);
}
