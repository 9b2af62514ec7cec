/* The token endpoint (OAuth 2.1 §3.2). */
#include "authz/token/token.h"

#include "authz/client/client_metadata.h"
#include "authz/endpoints.h"
#include "authz/sso/id_jag.h"

static const struct {
    const char *name;
    client_request_handler *handler;
} grant_types[] = {
    {"authorization_code", grant_authorization_code},
    {"refresh_token", grant_refresh_token},
    {"client_credentials", grant_client_credentials},
    {DEVICE_CODE_GRANT, grant_device_code},
    {JWT_BEARER_GRANT, grant_jwt_bearer},
};

json_t *token_grant_types(void)
{
    json_t *names = json_array();
    for (size_t i = 0; i < COUNT_OF(grant_types); i++)
        json_array_append_new(names, json_string(grant_types[i].name));
    return names;
}

static client_request_handler *find_grant_type(const struct client_request *request)
{
    const char *name = form_value(&request->form, "grant_type");
    for (size_t i = 0; i < COUNT_OF(grant_types); i++) {
        if (text_equal(name, grant_types[i].name))
            return grant_types[i].handler;
    }
    return NULL;
}

/* Before authentication, because invalid_client makes a client throw its registration away. */
static struct oauth_error check_grant_type(const struct client_request *request)
{
    if (!form_value(&request->form, "grant_type"))
        return invalid_request("grant_type is missing");
    if (!find_grant_type(request))
        return unsupported_grant_type("grant_type must be authorization_code, refresh_token, "
                                      "client_credentials or a URN in grant_types_supported");
    return assertion_is_expected(request) ? id_jag_fetch_keys(request) : OAUTH_OK;
}

static struct oauth_error dispatch(const struct client_request *request)
{
    client_request_handler *handler = find_grant_type(request);
    return handler ? handler(request) : check_grant_type(request);
}

void token_endpoint(void *context, const struct http_request *request,
                    struct http_response *response)
{
    static const struct client_endpoint endpoint = {
        .check = check_grant_type,
        .handle = dispatch,
        .refusal = "token.refused",
        .takes_proof = true,
    };
    client_request_serve(context, request, response, &endpoint);
}
