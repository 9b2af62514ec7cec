#include "authz/login/form_once.h"

#include "authz/login/cookie.h"
#include "authz/login/csrf.h"
#include "authz/login/recent_forms.h"
#include "authz/login/session.h"
#include "core/crypto/cipher.h"
#include "store/accounts/sent_forms.h"
#include "web/page.h"

struct sent_form {
    struct page_request page;
    const struct user *sender; /* the signed-in user, if the form was made for them */
    struct digest key;
    struct form_claim claim; /* its hash is that of `key` */
};

static struct digest key_of(const struct page_request *page)
{
    const char *browser = cookie_get_first(page, COOKIE_BROWSER);
    struct buffer bytes = {0};
    buffer_append_text(
        &bytes, arena_format(page->arena, "%s\n%s\n", page->request->path, browser ? browser : ""));
    buffer_append(&bytes, page->request->body);
    struct digest key = sealer_mac(page->authz->sealer, "sent form", buffer_slice(&bytes));
    buffer_wipe(&bytes);
    return key;
}

/* The status, a line for each header's name and one for its value, an empty line, and the body. */
static struct slice encrypt_reply(const struct sent_form *form)
{
    const struct http_response *response = form->page.response;
    struct arena *arena = form->page.arena;
    struct buffer bytes = {0};
    buffer_append_integer(&bytes, response->status);
    for (const struct http_header *header = response->headers; header; header = header->next)
        buffer_append_text(&bytes, arena_format(arena, "\n%s\n%s", header->name, header->value));
    buffer_append_text(&bytes, "\n\n");
    buffer_append(&bytes, buffer_slice(&response->body));
    struct slice encrypted = cipher_encrypt(arena, &form->key, buffer_slice(&bytes));
    buffer_wipe(&bytes);
    return encrypted;
}

static bool decrypt_reply(const struct sent_form *form, struct slice encrypted)
{
    struct http_response *response = form->page.response;
    struct arena *arena = form->page.arena;
    struct slice rest = cipher_decrypt(arena, &form->key, encrypted);
    struct slice line;
    int64_t status = 0;
    if (!slice_next(&rest, '\n', &line) || !slice_to_integer(line, &status))
        return false;
    for (struct slice name; slice_next(&rest, '\n', &name) && name.length > 0;) {
        slice_next(&rest, '\n', &line);
        http_add_header(response, arena_text(arena, name), arena_text(arena, line));
    }
    response->status = (unsigned)status;
    buffer_append(&response->body, rest);
    return true;
}

/* The user whom the response is for: the one that it signs in, or else the sender. May be NULL. */
static const struct user *recipient(const struct sent_form *form)
{
    const char *started = cookie_being_set(&form->page, COOKIE_SESSION);
    return started ? session_user(&form->page, started) : form->sender;
}

static bool repeat_reply(const struct sent_form *form)
{
    const struct page_request *page = &form->page;
    struct slice encrypted =
        recent_forms_find_reply(page->authz->recent_forms, page->arena, &form->claim.hash);
    if (decrypt_reply(form, encrypted) && recipient(form))
        return true;
    buffer_wipe(&page->response->body);
    *page->response = (struct http_response){.arena = page->arena};
    return false;
}

/* False if the request has been answered. */
static bool require_unsent(struct sent_form *form)
{
    struct page_request *page = &form->page;
    enum store_result result = form->sender
                                   ? store_find_sent_form(page->authz->store, &form->claim.hash)
                                   : STORE_NOT_FOUND;
    if (result != STORE_OK)
        return page_request_store_answered(page, result);
    page_set_flag(page->values, "from_admin",
                  slice_starts_with(slice_of(page->request->path), "/admin/"));
    page_send(page->response, 200, "already_sent.html", page->values);
    return false;
}

/*
 * The form has acted by now, so its reply is sent even if the database cannot note that. A claimant
 * whom the form has signed in counts as its sender.
 */
static void remember(const struct sent_form *form)
{
    struct authz *authz = form->page.authz;
    const struct http_response *response = form->page.response;
    if (response->moved || response->broken || response->status >= 400)
        return;
    const struct user *user = recipient(form);
    const struct user *sender = user && csrf_is_valid(&form->page, user) ? user : form->sender;
    if (sender)
        store_add_sent_form(authz->store, sender->id, &form->claim.hash);
    if (user)
        recent_forms_keep_reply(authz->recent_forms, &form->claim.hash, user->id,
                                encrypt_reply(form));
}

bool form_once(struct authz *authz, http_handler *handler, void *context,
               const struct http_request *request, struct http_response *response)
{
    struct sent_form form = {0};
    bool is_post = request->method == HTTP_POST;
    if (is_post && !page_request_begin(&form.page, authz, request, response))
        return false;
    if (!is_post || !form_value(&form.page.form, "once")) {
        handler(context, request, response);
        return false;
    }
    form.sender = csrf_is_valid(&form.page, form.page.user) ? form.page.user : NULL;
    form.key = key_of(&form.page);
    form.claim =
        (struct form_claim){.hash = digest_of(digest_slice(&form.key)), .lane = request->lane};
    if (!recent_forms_claim(authz->recent_forms, &form.claim)) {
        if (!http_move_to_lane(request, response, form.claim.lane))
            page_request_store_answered(&form.page, STORE_BUSY);
        return false;
    }
    bool is_repeated = repeat_reply(&form);
    if (!is_repeated && require_unsent(&form)) {
        handler(context, request, response);
        remember(&form);
    }
    recent_forms_release(authz->recent_forms, &form.claim);
    return is_repeated;
}
