/* What the targets share. Each takes one input, and an arena that is freed after it. */
#pragma once

#include "core/base/memory.h"
#include "core/base/text.h"

#define REQUIRE(property) ((property) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #property))

_Noreturn void fuzz_fail(const char *file, int line, const char *property);

/*
 * An input of several parts has a line with only "~" between them. A part is copied to a block of
 * exactly its size, so that reading past it is seen. Past the last one, parts are empty.
 */
struct slice fuzz_part(struct arena *arena, struct slice *rest);

/* The next part, as far as its first NUL. */
const char *fuzz_text(struct arena *arena, struct slice *rest);

/* An empty buffer that is freed with the arena. */
struct buffer *fuzz_buffer(struct arena *arena);

/* An empty directory of this process's own. */
const char *fuzz_directory(void);

/* Until the next call the only files are `name`, and `other` under any other name; NULL ends it. */
void sandbox_replace_files(const char *name, struct slice contents, struct slice other);

/*
 * Until the next call each fetch takes its response from the next part of `rest`: a line with the
 * status, a line for each header that is wanted, and the body. NULL ends it.
 */
void sandbox_script_fetches(struct slice *rest);

/* A member of every result of the one tool of child.c that is not read-only. */
#define FUZZ_WRITTEN "writtenByWork"

typedef void fuzz_target(struct arena *arena, struct slice input);

fuzz_target fuzz_acme, fuzz_config, fuzz_dpop, fuzz_form, fuzz_grants, fuzz_headers, fuzz_http,
    fuzz_json, fuzz_jwt, fuzz_lines, fuzz_message, fuzz_metadata, fuzz_param_headers, fuzz_redirect,
    fuzz_seal, fuzz_sse, fuzz_template, fuzz_webauthn;
