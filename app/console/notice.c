#include "app/console/notice.h"

#include "app/console/view.h"
#include "authz/login/cookie.h"
#include "core/base/json.h"

#define PURPOSE "notice"
#define TEXT_BYTES 320 /* a client's whole name; all texts together fit in a cookie */

static struct slice binding(const struct page_request *page, const char *url)
{
    return slice_of(arena_format(page->arena, "%s %s", page->user->id, url));
}

void notice_redirect(struct page_request *page, const char *url, struct notice notice)
{
    struct arena *arena = page->arena;
    json_t *facts =
        arena_json(arena, memory_check(json_pack("{s{sb}}", "done", notice.done, true)));
    page_set_text(facts, "subject", text_visible(arena, notice.subject, TEXT_BYTES));
    page_set_text(facts, "owner", notice.owner);
    page_set_text(facts, "detail", text_visible(arena, notice.detail, TEXT_BYTES));
    page_set_text(facts, "list", notice.list);
    page_set_text(facts, "key", notice.key);
    const char *text = json_text(arena, facts, JSON_COMPACT);
    url = form_url(arena, url, "done", notice.done);
    cookie_set(page, COOKIE_NOTICE,
               seal(page->authz->sealer, arena, PURPOSE, binding(page, url), slice_of(text)));
    http_redirect(page->response, url);
}

void notice_load(struct page_request *page)
{
    const char *sealed = cookie_get(page, COOKIE_NOTICE);
    if (!sealed)
        return;
    const char *url = arena_format(page->arena, "%s?%s", page->request->path, page->request->query);
    struct slice text =
        unseal(page->authz->sealer, page->arena, PURPOSE, binding(page, url), slice_of(sealed));
    if (text.data)
        json_object_set_new(page->values, "notice", json_loads(text.data, 0, NULL));
}

const char *notice_removed_key(const struct page_request *page, const char *list)
{
    const json_t *facts = json_object_get(page->values, "notice");
    return text_equal(json_member_text(facts, "list"), list) ? json_member_text(facts, "key")
                                                             : NULL;
}
