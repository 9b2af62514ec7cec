/*
 * What a client's file switches off from outside a server's own entry. Whatever is off anywhere in
 * the file, even for one project or profile, is off here. Private to this folder.
 */
#pragma once

#include "app/config/reader.h"
#include "core/policy/service.h"

/* Keys of the top level that restrict. They are common words, so only the exact spelling counts. */
extern const struct setting restriction_settings[];

/* Warns of a name that is to be switched off and is none of `entries`: it may be misspelt. */
bool restrictions_check_names(struct reader *reader, const struct item *entries, size_t count);

/* Sets `is_off` if the entry is disabled or a list of servers keeps it out. */
bool restrictions_check_server(struct reader *reader, const struct item *entry, bool *is_off);

/* Adds the tools that the file denies to those that the service excludes. */
void restrictions_exclude_tools(struct reader *reader, const struct item *entry,
                                struct service *service);
