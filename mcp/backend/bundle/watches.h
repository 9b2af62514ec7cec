/*
 * A watch on a bundle is a watch on each member of which its caller holds a scope. It follows
 * changes of that scope and of the configuration. While it lasts, a member that was left out of a
 * list is probed, and the client is told when that member is back. A subscription that no member
 * claims waits for the members that have not answered a survey.
 */
#pragma once

#include "mcp/backend/bundle/bundle.h"

/* As the operations of a backend. */
void watches_watch(struct bundle *bundle, struct watch *watch);
void watches_unwatch(struct watch *watch);
bool watches_subscribe(struct watch *watch, const char *uri);
void watches_unsubscribe(struct watch *watch, const char *uri);

/* Calls `visit` for each watch. It may end any watch. */
void watches_each(struct bundle *bundle, void (*visit)(struct watch *watch));

void watches_follow_reload(struct watch *watch);
void watches_tick(struct watch *watch);
