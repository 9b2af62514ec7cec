/*
 * Finds the member that each request is for. That decides nothing about access: the gate judges the
 * request by that member's rules, and the front then calls the member's backend itself.
 */
#pragma once

#include "mcp/backend/bundle/bundle.h"

/* Answers the look-up with a catalogue that has a route for each of its messages. */
void routes_look_up(struct bundle *bundle, struct lookup *lookup);
