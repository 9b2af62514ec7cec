#include "authz/authorize/authorize.h"
#include "authz/authz.h"
#include "authz/connect/connect.h"
#include "authz/connect/upstream_login.h"
#include "authz/device/device.h"
#include "authz/factor/handlers.h"
#include "authz/login/form_once.h"
#include "authz/login/setup.h"
#include "authz/login/sign_in.h"
#include "authz/sso/sso.h"

/* A handler moves to LANE_PASSWORD or LANE_OUTBOUND only once its cheap checks have passed. */
static const struct route routes[] = {
    {"/authorize", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, authorize_endpoint},
    {"/consent", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, authorize_resume},
    {"/consent", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, authorize_decide},
    {"/device", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, device_page},
    {"/device", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, device_submit},
    {CONNECT_CALLBACK_PATH, HTTP_GET, LANE_PAGE, EXPOSE_PAGE, connect_callback},
    {CONNECT_PATH, HTTP_GET, LANE_PAGE, EXPOSE_PAGE, connect_page},
    {CONNECT_PATH, HTTP_POST, LANE_PAGE, EXPOSE_PAGE, connect_submit},
    {"/login", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, sign_in_page},
    {"/login", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, sign_in_submit},
    {"/login/cancel", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, authorize_cancel},
    {"/login/second-factor", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, second_step_page},
    {"/login/second-factor", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, second_step_submit},
    {"/login/passkey", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, passkey_sign_in},
    {"/account/totp", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, add_totp_page},
    {"/account/totp", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, add_totp_submit},
    {"/account/passkey", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, add_passkey_page},
    {"/account/passkey", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, add_passkey_submit},
    {"/logout", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, sign_out_submit},
    {"/setup", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, setup_page},
    {"/setup", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, setup_submit},
    {"/sso/start", HTTP_POST, LANE_PAGE, EXPOSE_PAGE, sso_start},
    {"/sso/callback", HTTP_GET, LANE_PAGE, EXPOSE_PAGE, sso_callback},
};

static void run_once(http_handler *handler, void *authz, const struct http_request *request,
                     struct http_response *response)
{
    form_once(authz, handler, authz, request, response);
}

struct route_table authz_page_routes(struct authz *authz)
{
    return (struct route_table){routes, COUNT_OF(routes), authz, run_once};
}
