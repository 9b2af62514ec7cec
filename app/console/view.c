#include "app/console/view.h"

#include "authz/login/csrf.h"
#include "core/base/utc.h"

#include <inttypes.h>

void view_send(struct page_request *page, unsigned status, const char *template_name,
               const char *tab)
{
    json_object_set_new(page->values, "tab", json_pack("{sb}", tab, true));
    page_set_flag(page->values, "is_admin", page->user->admin);
    csrf_offer(page, page->user);
    page_send(page->response, status, template_name, page->values);
}

const char *view_count(struct arena *arena, int64_t count)
{
    if (count < 1000)
        return arena_format(arena, "%" PRId64, count);
    return arena_format(arena, "%s,%03" PRId64, view_count(arena, count / 1000), count % 1000);
}

static const char *relative_time(struct arena *arena, int64_t ahead)
{
    static const struct {
        int64_t seconds;
        const char *name;
    } units[] = {{86400, "day"}, {3600, "hour"}, {60, "minute"}};
    int64_t distance = imaxabs(ahead);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (distance < units[i].seconds)
            continue;
        int64_t count = (distance + units[i].seconds / 2) / units[i].seconds;
        return arena_format(arena, "%s%" PRId64 " %s%s%s", ahead > 0 ? "in " : "", count,
                            units[i].name, count == 1 ? "" : "s", ahead > 0 ? "" : " ago");
    }
    return ahead > 0 ? "within a minute" : "just now";
}

void view_set_time(const struct page_request *page, json_t *values, const char *name,
                   int64_t seconds)
{
    int64_t ahead = seconds - clock_seconds(page->authz->clock);
    json_object_set_new(values, name,
                        seconds ? json_pack("{ss ss}", "exact", utc_text(page->arena, seconds),
                                            "relative", relative_time(page->arena, ahead))
                                : json_null());
}

void view_set_words(json_t *values, const char *name, struct strings words)
{
    json_t *array = json_array();
    for (size_t i = 0; i < words.count; i++)
        json_array_append_new(array, json_string(words.items[i]));
    json_object_set_new(values, name, array);
}

void view_set_client(struct arena *arena, json_t *values, const char *id, const char *name,
                     const char *kind)
{
    page_set_text(values, "client_id", id);
    page_set_text(values, "client_name", name);
    page_set_text(values, "client_url", form_url(arena, "/admin/client", "id", id));
    json_object_set_new(values, "kind", json_pack("{sb}", kind ? kind : "", true));
}

const char *view_field(const struct page_request *page, const char *name)
{
    struct slice value = slice_trim(slice_of(form_value(&page->form, name)));
    return value.length ? arena_text(page->arena, value) : NULL;
}

int64_t view_field_number(const struct page_request *page, const char *name)
{
    int64_t number = 0;
    return slice_to_integer(slice_of(view_field(page, name)), &number) ? number : 0;
}

static const char *with_filters(const struct page_request *page, const struct pager *pager,
                                const char *url)
{
    for (const char *const *name = pager->filters; *name; name++)
        url = form_url(page->arena, url, *name, view_field(page, *name));
    return url;
}

const char *view_first_page(const struct page_request *page, const struct pager *pager)
{
    return with_filters(page, pager, pager->path);
}

const char *view_in_list(const struct page_request *page, const struct pager *pager,
                         const char *url)
{
    return form_url(page->arena, with_filters(page, pager, url), "from", view_field(page, "from"));
}

static void add_list_field(struct page_request *page, const char *name)
{
    if (!view_field(page, name))
        return;
    json_t *item = page_add_item(page->values, "list_fields");
    page_set_text(item, "name", name);
    page_set_text(item, "value", view_field(page, name));
}

void view_set_filters(struct page_request *page, const struct pager *pager)
{
    json_t *filter = json_object();
    for (const char *const *name = pager->filters; *name; name++) {
        page_set_text(filter, *name, view_field(page, *name));
        add_list_field(page, *name);
    }
    add_list_field(page, "from");
    json_object_set_new(page->values, "filter", filter);
    const char *first = view_first_page(page, pager);
    page_set_flag(page->values, "filtered", !text_equal(first, pager->path));
    page_set_text(page->values, "first_url", view_field(page, "from") ? first : NULL);
}

void view_set_next_page(struct page_request *page, const struct pager *pager, const char *last_key)
{
    page_set_text(page->values, "next_url",
                  form_url(page->arena, view_first_page(page, pager), "from", last_key));
}

void view_set_next_page_at(struct page_request *page, const struct pager *pager, int64_t last_key)
{
    view_set_next_page(page, pager, arena_format(page->arena, "%" PRId64, last_key));
}
