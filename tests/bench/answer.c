#include "answer.h"

#include <string.h>

#define LARGE_BYTES 5000000

#define TOOL(name)                                                                                 \
    "{\"name\":\"" name "\",\"inputSchema\":{\"type\":\"object\"},"                                \
    "\"annotations\":{\"readOnlyHint\":true}}"

/* Lines of a source file, as a tool that reads one would return them. */
static void print_large_text(FILE *out)
{
    static const char line[] = "    if (strcmp(name, \\\"example\\\") == 0) return total + 1;\\n";
    for (size_t sent = 0; sent < LARGE_BYTES; sent += sizeof line - 1)
        fputs(line, out);
}

static void print_result(FILE *out, const char *request, bool per_request)
{
    fputs(per_request ? "\"result\":{\"resultType\":\"complete\"," : "\"result\":{", out);
    if (strstr(request, "\"tools/call\"")) {
        fputs("\"content\":[{\"type\":\"text\",\"text\":\"", out);
        if (strstr(request, "\"large\""))
            print_large_text(out);
        fputs("pong\"}]", out);
    } else if (strstr(request, "\"tools/list\"")) {
        fputs("\"tools\":[" TOOL("echo") "," TOOL("large") "]", out);
    } else if (per_request) {
        fputs("\"supportedVersions\":[\"2026-07-28\"],\"capabilities\":{\"tools\":{}}", out);
    } else {
        fputs("\"protocolVersion\":\"2025-11-25\",\"capabilities\":{\"tools\":{}},"
              "\"serverInfo\":{\"name\":\"echo\",\"version\":\"1\"}",
              out);
    }
    fputs("}", out);
}

void print_answer(FILE *out, const char *request, bool per_request)
{
    const char *id = strstr(request, "\"id\":");
    if (!id)
        return;
    fprintf(out, "{\"jsonrpc\":\"2.0\",%.*s,", (int)strcspn(id, ",}"), id);
    if (strstr(request, "\"tools/") ||
        strstr(request, per_request ? "\"server/discover\"" : "\"initialize\""))
        print_result(out, request, per_request);
    else
        fputs("\"error\":{\"code\":-32601,\"message\":\"Method not found\"}", out);
    fputs("}\n", out);
}
