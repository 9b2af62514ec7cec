/* Ending everybody's access in one step. */
#pragma once

#include "store/store.h"

/* Every access token expires now. Grants and their refresh tokens live on. */
enum store_result store_expire_access_tokens(struct store *store);

/* Revokes every grant, and with it every token. Audits each. */
enum store_result store_revoke_grants(struct store *store);
