#include "authz/endpoints.h"

#include "authz/connect/upstream_login.h"
#include "authz/device/device.h"

static const struct route routes[] = {
    {METADATA_PATH, HTTP_GET, LANE_LOOP, EXPOSE_PUBLIC, metadata_endpoint},
    {METADATA_PATH "/", HTTP_GET, LANE_LOOP, EXPOSE_PUBLIC, metadata_endpoint},
    {"/jwks.json", HTTP_GET, LANE_TOKEN, EXPOSE_PUBLIC, jwks_endpoint},
    {OAUTH_CLIENT_PATH, HTTP_GET, LANE_LOOP, EXPOSE_PUBLIC, connect_client_document},
    {"/register", HTTP_POST, LANE_PAGE, EXPOSE_PUBLIC, register_endpoint},
    {"/register/", HTTP_GET | HTTP_PUT | HTTP_DELETE, LANE_PAGE, EXPOSE_PUBLIC,
     registration_endpoint},
    {"/device_authorization", HTTP_POST, LANE_PAGE, EXPOSE_PUBLIC, device_authorization_endpoint},
    {"/par", HTTP_POST, LANE_PAGE, EXPOSE_PUBLIC, push_endpoint},
    {"/token", HTTP_POST, LANE_TOKEN, EXPOSE_PUBLIC, token_endpoint},
    {"/revoke", HTTP_POST, LANE_TOKEN, EXPOSE_PUBLIC, revoke_endpoint},
    {"/introspect", HTTP_POST, LANE_TOKEN, EXPOSE_SERVER, introspect_endpoint},
};

struct route_table authz_endpoint_routes(struct authz *authz)
{
    return (struct route_table){routes, COUNT_OF(routes), authz, NULL};
}
