/* The least that passes for an MCP server, so that a benchmark measures what is in front of it. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Prints the answer to a JSON-RPC message as one line, or nothing if it is a notification. */
void print_answer(FILE *out, const char *request, bool per_request);
