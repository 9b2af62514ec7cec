/* The handlers that console.c routes to. */
#pragma once

#include "app/console/view.h"
#include "web/route.h"

http_handler home_page;

http_handler account_page;
http_handler account_revoke;
http_handler account_disconnect;
http_handler account_create_token;
http_handler account_change_password;

http_handler invitation_page;
http_handler reset_page;

extern const struct pager admin_users_pager;

/* The page of one user, from which an action returns to the current page of the list. */
const char *admin_user_url(const struct page_request *page, const char *name);

http_handler admin_overview_page;
http_handler admin_users_page;
http_handler admin_invite;
http_handler admin_withdraw_invitation;
http_handler admin_user_page;
http_handler admin_change_user;
http_handler admin_change_groups;
http_handler admin_reset_password;
http_handler admin_disconnect;
http_handler admin_clients_page;
http_handler admin_client_page;
http_handler admin_change_client;
http_handler admin_grants_page;
http_handler admin_revoke;
http_handler admin_audit_page;
