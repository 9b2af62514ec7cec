/* Pages for people: a template of web/templates/, sent with the headers that guard it. */
#pragma once

#include "web/http.h"

/* An object for a template's values, owned by the request. It has the server's `host`. */
json_t *page_values(const struct http_request *request);

/* NULL becomes null, and bytes that are not UTF-8 are spelled as escapes. */
void page_set_text(json_t *values, const char *name, const char *text);
void page_set_flag(json_t *values, const char *name, bool flag);
void page_set_number(json_t *values, const char *name, int64_t number);

/* Adds an empty object to the array called `name`, which it creates if need be, and returns it. */
json_t *page_add_item(json_t *values, const char *name);

void page_send(struct http_response *response, unsigned status, const char *template_name,
               const json_t *values);

/* page_send() for a page that may run `script`, a template that it includes. NULL for none. */
void page_send_with_script(struct http_response *response, unsigned status,
                           const char *template_name, const json_t *values, const char *script);

/* `code` is for whoever has to search for the cause: an OAuth error code, or a word like one. */
void page_send_error(const struct http_request *request, struct http_response *response,
                     unsigned status, const char *code, const char *description);

/* page_send_error() for a caller that has more values for error.html, such as a way back. */
void page_send_error_with(struct http_response *response, unsigned status, const char *code,
                          const char *description, json_t *values);

/* 503, for a database that cannot answer. */
void page_send_unavailable(const struct http_request *request, struct http_response *response);
