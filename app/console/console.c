#include "app/console/console.h"

#include "app/console/factors.h"
#include "app/console/handlers.h"
#include "app/console/refusals.h"
#include "authz/login/form_once.h"

/* The forms that take a password move to LANE_PASSWORD only once their cheap checks have passed. */
static const struct route routes[] = {
    {"/", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, home_page},
    {"/account", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, account_page},
    {"/account/revoke", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, account_revoke},
    {"/account/disconnect", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, account_disconnect},
    {"/account/allow", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, refusals_allow},
    {"/account/allowed", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, refusals_allowed_page},
    {"/account/token", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, account_create_token},
    {"/account/password", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, account_change_password},
    {"/account/remove-factor", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, factors_remove},
    {"/account/recovery-codes", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, factors_replace_codes},
    {"/invite", HTTP_GET | HTTP_POST, LANE_PAGE, EXPOSE_PAGE, invitation_page},
    {"/reset", HTTP_GET | HTTP_POST, LANE_PAGE, EXPOSE_PAGE, reset_page},
    {"/admin", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, admin_overview_page},
    {"/admin/users", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, admin_users_page},
    {"/admin/invite", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, admin_invite},
    {"/admin/withdraw", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, admin_withdraw_invitation},
    {"/admin/user", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, admin_user_page},
    {"/admin/user", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, admin_change_user},
    {"/admin/groups", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, admin_change_groups},
    {"/admin/reset", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, admin_reset_password},
    {"/admin/disconnect", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, admin_disconnect},
    {"/admin/factors", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, factors_clear},
    {"/admin/clients", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, admin_clients_page},
    {"/admin/client", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, admin_client_page},
    {"/admin/client", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, admin_change_client},
    {"/admin/grants", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, admin_grants_page},
    {"/admin/revoke", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, admin_revoke},
    {"/admin/audit", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, admin_audit_page},
};

static void run_once(http_handler *handler, void *console, const struct http_request *request,
                     struct http_response *response)
{
    form_once(((struct console *)console)->authz, handler, console, request, response);
}

struct route_table console_routes(struct console *console)
{
    return (struct route_table){routes, COUNT_OF(routes), console, run_once};
}
