/* The forms that each user sent most recently, by their hashes. */
#pragma once

#include "core/crypto/digest.h"
#include "store/store.h"

#define SENT_FORMS_PER_USER 200

/* Does nothing if there is no such user. */
enum store_result store_add_sent_form(struct store *store, const char *user_id,
                                      const struct digest *hash);

/* STORE_NOT_FOUND unless the form was sent. */
enum store_result store_find_sent_form(struct store *store, const struct digest *hash);
