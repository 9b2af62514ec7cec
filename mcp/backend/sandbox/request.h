/* What one launch asks of the sandbox. It reaches the keeper as variables of its environment. */
#pragma once

#include "core/policy/service.h"

/* In place of a name, stands for whoever may come to be a user. */
#define SANDBOX_ANY_USER "\x1f"

/* Each field is a list of texts, most of them of at most one. */
enum sandbox_field {
    SANDBOX_COMMAND,
    SANDBOX_SEARCH_PATH,
    SANDBOX_DIRECTORY,         /* "cwd" */
    SANDBOX_IMPLIED_DIRECTORY, /* or else the project's folder */
    SANDBOX_NAMED,             /* the words of "args" that may be paths */
    SANDBOX_READ,
    SANDBOX_WRITE,
    SANDBOX_OFFLINE,
    SANDBOX_ABI,             /* of Landlock, in decimal */
    SANDBOX_PRIVATE_FOLDERS, /* these three as in struct sandbox_settings */
    SANDBOX_PRIVATE_FILES,
    SANDBOX_WRITABLE,
    SANDBOX_HOMES, /* these three as in homes.h */
    SANDBOX_OWNER,
    SANDBOX_HOME_NAME,
    SANDBOX_FIELD_COUNT,
};

struct sandbox_request {
    struct strings fields[SANDBOX_FIELD_COUNT];
};

/* Without the home. With no `user`, the paths that hold ${user} are left out. */
struct sandbox_request
sandbox_request_for(struct arena *arena, const struct backend_settings *settings, const char *user);

/* The field's first text, or NULL. */
const char *sandbox_request_get(const struct sandbox_request *request, enum sandbox_field field);

/* Does nothing with a NULL `text`. */
void sandbox_request_add(struct arena *arena, struct sandbox_request *request,
                         enum sandbox_field field, const char *text);

struct strings sandbox_request_to_variables(struct arena *arena,
                                            const struct sandbox_request *request);

/* False if the environment asks for no sandbox. */
bool sandbox_request_from_variables(struct arena *arena, char *const *environment,
                                    struct sandbox_request *request);

/* Adds `text`, uncopied, to the end of the list. */
void sandbox_list_add(struct arena *arena, struct strings *list, const char *text);
