#include "mcp/gate/origin.h"

#include "mcp/rows/queries.h"

static bool parse_origin(struct arena *arena, const char *origin, struct url *url)
{
    return url_parse(arena, origin, url) && url_is_origin(url);
}

static bool is_loopback_page(const struct url *url)
{
    return (text_equal(url->scheme, "http") || text_equal(url->scheme, "https")) &&
           url_host_is_loopback(url->host);
}

bool origin_is_trusted(struct arena *arena, const struct policy *policy, const char *origin)
{
    struct url url;
    return parse_origin(arena, origin, &url) &&
           (url_same_server(&url, &policy->public_url) || is_loopback_page(&url) ||
            strings_contain(policy->allowed_origins, url_origin(arena, &url)));
}

bool origin_is_well_formed(struct arena *arena, const char *origin)
{
    struct url url;
    return parse_origin(arena, origin, &url);
}

/* The store's copy of a pinned document may be older than the pin. */
static enum store_result find_redirect_uris(struct reading *reading, struct arena *arena,
                                            const struct policy *policy, const char *client_id,
                                            struct strings *uris)
{
    const json_t *pinned = json_object_get(policy->cimd.pinned, client_id);
    if (!pinned)
        return reading_client_redirect_uris(reading, arena, client_id, uris);
    const json_t *listed = json_object_get(pinned, "redirect_uris");
    const char **items = arena_array(arena, json_array_size(listed), sizeof *items);
    *uris = (struct strings){items, json_array_size(listed)};
    for (size_t i = 0; i < uris->count; i++)
        items[i] = json_string_value(json_array_get(listed, i));
    return STORE_OK;
}

enum store_result origin_find_in_client(struct reading *reading, struct arena *arena,
                                        const struct policy *policy, const char *client_id,
                                        const char *origin)
{
    struct url page;
    if (!client_id || !parse_origin(arena, origin, &page) || !text_equal(page.scheme, "https"))
        return STORE_NOT_FOUND;
    struct strings uris;
    enum store_result result = find_redirect_uris(reading, arena, policy, client_id, &uris);
    if (result != STORE_OK)
        return result;
    for (size_t i = 0; i < uris.count; i++) {
        struct url redirect;
        if (url_parse(arena, uris.items[i], &redirect) && url_same_server(&redirect, &page))
            return STORE_OK;
    }
    return STORE_NOT_FOUND;
}
