/*
 * Anyone can cause refusals at no cost, so the rows for each event and user are limited per minute.
 * The rest are counted here. Private to store/, and safe on any thread.
 */
#pragma once

#include "store/audit/audit.h"

struct tallies;

struct tallies *tallies_new(const struct clock *clock);
void tallies_free(struct tallies *tallies);

/* The tallies that belong to `store`. */
struct tallies *store_tallies(struct store *store);

/* False if the event was counted instead, and is to get no row. */
bool tallies_allow_row(struct tallies *tallies, const struct audit_event *event);

/* Hands over the counts that are old enough, or else all, each as one event. */
void tallies_drain(struct tallies *tallies, bool all,
                   void (*record)(struct store *store, const struct audit_event *event),
                   struct store *store);
