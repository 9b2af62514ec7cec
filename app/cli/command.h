/* A command of the `postern` binary. Parsing, validation and --help follow from its table. */
#pragma once

#include "core/base/log.h"
#include "core/base/text.h"
#include "store/mcp/services.h"

struct user;

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2, /* or a wrong configuration */
};

struct flag {
    const char *name;  /* without the dashes */
    const char *value; /* what --help calls its value; NULL for a switch */
    const char *help;
    const char *variable; /* "POSTERN_...", read if the flag is not given; or NULL */
    bool repeatable;
    bool required;
};

/* One run of a command. All of it lives until the command returns. */
struct invocation {
    const struct command *command;
    struct arena arena;
    struct clock clock;
    struct log log;
    const char *operand;
    struct strings trailing; /* what follows "--" */
    struct given_flag *flags;
    const char *database; /* from the flag or the file; NULL for SQLite. Never print it. */
    struct store *store;  /* open if the command `uses_store` */
};

struct command {
    const char *name;     /* "user add" */
    const char *operand;  /* what --help calls its one operand, which is required; or NULL */
    const char *trailing; /* what --help calls the words after "--"; NULL if it takes none */
    const char *summary;
    const char *examples;     /* whole lines */
    const struct flag *flags; /* NULL, or ends with a NULL name; the common ones are implied */
    bool uses_store;
    bool may_create_store; /* otherwise a missing one is taken for a mistyped --data */
    enum exit_status (*run)(struct invocation *invocation);
};

/* The flags of a command that has --json alone. */
extern const struct flag json_flag[];

/* A flag's value or else its variable's; NULL if there is neither. */
const char *flag_value(const struct invocation *invocation, const char *name);
struct strings flag_values(struct invocation *invocation, const char *name);
bool flag_is_set(const struct invocation *invocation, const char *name);

/* --data, or its default. */
const char *command_data_directory(struct invocation *invocation);

/* Prints "postern: ..." on stderr, with hidden characters escaped, and returns `status`. */
enum exit_status command_fail(enum exit_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* For a result that store_is_unavailable(). */
enum exit_status command_store_failed(enum store_result result);

/* Finds --user. It explains a failure. */
enum exit_status command_find_user(struct invocation *invocation, struct user *user);

/* Finds --service in `list`, which it sets to what `serve` recorded. It explains a failure. */
enum exit_status command_find_service(struct invocation *invocation, struct served_list *list,
                                      struct served *service);

/*
 * Reads --service and --scope against what `serve` recorded. The scope defaults to read, and
 * comes back with what it implies. Anything but EXIT_DONE has been explained on stderr.
 */
enum exit_status command_service_and_scope(struct invocation *invocation, struct served *service,
                                           const char **scope);

struct column {
    const char *key; /* in each row, and in capitals the heading */
    bool is_time;    /* Unix seconds, shown as UTC */
};

/* Prints an array of objects as JSON if --json was given, and else as an aligned table. */
void command_print_list(struct invocation *invocation, json_t *rows, const struct column *columns,
                        size_t column_count);
void command_print_json(const json_t *value);
