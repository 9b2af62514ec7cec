#include "web/cors.h"

#include "web/method.h"

bool cors_is_preflight(const struct http_request *request)
{
    return request->method == HTTP_OPTIONS && http_header(request, "Origin") &&
           http_header(request, "Access-Control-Request-Method");
}

void cors_allow(struct http_response *response)
{
    for (const struct http_header *header = response->headers; header; header = header->next)
        if (text_equal(header->name, "Access-Control-Allow-Origin"))
            return;
    http_add_header(response, "Access-Control-Allow-Origin", "*");
    http_add_header(response, "Access-Control-Expose-Headers",
                    "WWW-Authenticate, Mcp-Session-Id, MCP-Protocol-Version, Retry-After, "
                    "DPoP-Nonce");
}

/* The headers are echoed because "*" does not cover Authorization. */
void cors_answer_preflight(const struct http_request *request, struct http_response *response,
                           unsigned methods)
{
    const char *headers = http_header(request, "Access-Control-Request-Headers");
    cors_allow(response);
    http_add_header(response, "Access-Control-Allow-Methods",
                    method_names(request->arena, methods));
    if (headers && *headers)
        http_add_header(response, "Access-Control-Allow-Headers",
                        http_description(request->arena, headers));
    http_add_header(response, "Access-Control-Max-Age", "7200");
    http_send(response, 204, NULL, SLICE_ABSENT);
}
