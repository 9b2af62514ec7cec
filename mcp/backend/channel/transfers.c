#include "mcp/backend/channel/transfers.h"

#include "core/base/list.h"
#include "core/base/text.h"
#include "core/base/url.h"
#include "mcp/backend/channel/authorities.h"
#include "mcp/backend/channel/multi.h"
#include "web/fetch_route.h"

#include <stdlib.h>

#define CONNECT_SECONDS 30L
#define REUSE_SECONDS 3L /* many servers close an idle connection after five */
#define REDIRECTS_MAX 3
#define COOKIES_MAX 50
#define READ_BYTES ((size_t)16 * 1024 * 1024) /* more than libcurl reads in one turn */

struct transfers {
    struct multi multi;
    struct list eventful; /* transfers with something to report */
    struct authorities authorities;
    bool closing;
};

struct transfer {
    struct link link;
    struct transfers *transfers;
    const struct transfer_events *events;
    void *context;
    CURL *easy;
    struct arena arena;
    struct transfer_request request;
    struct authorities_user trust;
    unsigned redirects;
    bool sent;

    long status; /* 0 until the head of the final reply is in */
    struct buffer received;
    bool reported_head;
    bool done;
    const char *failure;
    bool reporting;
    bool cancelled;
};

const char *transfer_header(const struct transfer *transfer, const char *name)
{
    struct curl_header *header;
    CURLHcode found = curl_easy_header(transfer->easy, name, 0, CURLH_HEADER, -1, &header);
    return found == CURLHE_OK ? header->value : NULL;
}

const char *transfer_header_lines(const struct transfer *transfer, struct arena *arena,
                                  const char *name)
{
    return fetch_header_value(transfer->easy, arena, name);
}

void transfer_keep_cookies(const struct transfer *transfer, struct curl_slist **cookies)
{
    struct curl_slist *all = NULL;
    if ((transfer->redirects == 0 && !transfer_header(transfer, "Set-Cookie")) ||
        curl_easy_getinfo(transfer->easy, CURLINFO_COOKIELIST, &all) != CURLE_OK)
        return;
    size_t count = 0;
    for (const struct curl_slist *cookie = all; cookie; cookie = cookie->next)
        count++;
    curl_slist_free_all(count <= COOKIES_MAX ? *cookies : all);
    if (count <= COOKIES_MAX)
        *cookies = all;
}

static void note_event(struct transfer *transfer)
{
    if (!transfer->link.list)
        list_append(&transfer->transfers->eventful, &transfer->link);
}

static bool is_redirect(long status)
{
    return status == 301 || status == 302 || status == 307 || status == 308;
}

static size_t take_header(const char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    long status = 0;
    if (slice_trim((struct slice){bytes, size * count}).length == 0)
        curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status >= 200 && !is_redirect(status)) {
        transfer->status = status;
        note_event(transfer);
    }
    return size * count;
}

static size_t take_body(const char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    if (transfer->status != 0) {
        buffer_append(&transfer->received, (struct slice){bytes, size * count});
        note_event(transfer);
    }
    return transfer->received.overflowed ? 0 : size * count;
}

/*
 * When a reused connection breaks with no reply, libcurl sends the request again. The server may
 * have acted on the first, and a tool must not run twice.
 */
/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl sets the parameters' types. */
static int allow_one_sending(void *context, char *peer, char *local, int peer_port, int local_port)
{
    (void)peer;
    (void)local;
    (void)peer_port;
    (void)local_port;
    struct transfer *transfer = context;
    if (transfer->sent)
        return CURL_PREREQFUNC_ABORT;
    transfer->sent = true;
    return CURL_PREREQFUNC_OK;
}

static void close_if_done(struct transfers *transfers)
{
    if (transfers->closing && transfers->multi.taken == 0)
        multi_close(&transfers->multi);
}

void transfer_request_free(struct transfer_request *request)
{
    header_list_free(&request->headers);
    buffer_free(&request->body);
    *request = (struct transfer_request){0};
}

static void free_transfer(struct transfer *transfer)
{
    struct transfers *transfers = transfer->transfers;
    multi_give_back(&transfers->multi, transfer->easy);
    authorities_release(&transfer->trust);
    list_remove(&transfer->link);
    transfer_request_free(&transfer->request);
    buffer_free(&transfer->received);
    arena_free(&transfer->arena);
    free(transfer);
    close_if_done(transfers);
}

void transfer_cancel(struct transfer *transfer)
{
    transfer->cancelled = true;
    transfer->events = NULL;
    if (!transfer->reporting)
        free_transfer(transfer);
}

static void report(struct transfer *transfer)
{
    struct buffer received = buffer_take(&transfer->received);
    transfer->reporting = true;
    if (transfer->events && transfer->status != 0 && !transfer->reported_head) {
        transfer->reported_head = true;
        transfer->events->headers_received(transfer->context, transfer->status);
    }
    if (transfer->events && received.length > 0)
        transfer->events->received(transfer->context, buffer_slice(&received));
    if (transfer->events && transfer->done)
        transfer->events->ended(transfer->context, transfer->failure);
    transfer->reporting = false;
    buffer_free(&received);
    if (transfer->done || transfer->cancelled)
        free_transfer(transfer);
}

static bool follow_redirect(struct transfer *transfer)
{
    const char *target = url_resolve_within_origin(&transfer->arena, transfer->request.url,
                                                   transfer_header(transfer, "Location"));
    if (!target || ++transfer->redirects > REDIRECTS_MAX)
        return false;
    transfer->request.url = target;
    transfer->sent = false;
    curl_multi_remove_handle(transfer->transfers->multi.handle, transfer->easy);
    curl_easy_setopt(transfer->easy, CURLOPT_URL, target);
    curl_multi_add_handle(transfer->transfers->multi.handle, transfer->easy);
    return true;
}

static const char *failure_of(const struct transfer *transfer, CURLcode result)
{
    switch (result) {
    case CURLE_OK:
        return NULL;
    case CURLE_ABORTED_BY_CALLBACK:
        return curl_easy_strerror(CURLE_GOT_NOTHING);
    case CURLE_WRITE_ERROR:
        return transfer->status ? "its compressed reply is damaged, or expands past "
                                  "limits.messageBytes"
                                : curl_easy_strerror(result);
    case CURLE_PEER_FAILED_VERIFICATION:
        return "its certificate has expired, is for another name, or is from an authority that is "
               "not trusted (see caFile)";
    default:
        return curl_easy_strerror(result);
    }
}

static void note_done(CURL *easy, CURLcode result)
{
    char *pointer = NULL;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &pointer);
    struct transfer *transfer = (void *)pointer;
    if (result == CURLE_OK && transfer->status == 0) {
        if (follow_redirect(transfer))
            return;
        curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &transfer->status);
    }
    transfer->done = true;
    transfer->failure = failure_of(transfer, result);
    note_event(transfer);
}

static void report_all(struct multi *multi)
{
    struct transfers *transfers = CONTAINER_OF(multi, struct transfers, multi);
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(multi->handle, &left));)
        note_done(message->easy_handle, message->data.result);
    for (struct link *link; (link = list_shift(&transfers->eventful));)
        report(CONTAINER_OF(link, struct transfer, link));
}

static void free_transfers(struct multi *multi)
{
    struct transfers *transfers = CONTAINER_OF(multi, struct transfers, multi);
    authorities_forget(&transfers->authorities);
    free(transfers);
}

struct transfers *transfers_new(uv_loop_t *loop)
{
    struct transfers *transfers = memory_new(sizeof(*transfers));
    authorities_open(&transfers->authorities, loop);
    transfers->multi = (struct multi){.progressed = report_all, .closed = free_transfers};
    multi_open(&transfers->multi, loop);
    return transfers;
}

void transfers_reload(struct transfers *transfers)
{
    authorities_forget(&transfers->authorities);
}

void transfers_close(struct transfers *transfers)
{
    transfers->closing = true;
    close_if_done(transfers);
}

static void configure(CURL *easy, struct transfer *transfer)
{
    const struct transfer_request *request = &transfer->request;
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, request->headers.first);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "postern/" POSTERN_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, REUSE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, request->timeout_ms);
    if (request->is_loopback)
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    /* A compressor holds events back. If the server uses one all the same, libcurl undoes it. */
    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "identity");
    curl_easy_setopt(easy, CURLOPT_COOKIE, request->fixed_cookies);
    curl_easy_setopt(easy, CURLOPT_COOKIEFILE, "");
    for (const struct curl_slist *cookie = request->cookies; cookie; cookie = cookie->next)
        curl_easy_setopt(easy, CURLOPT_COOKIELIST, cookie->data);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
#if LIBCURL_VERSION_NUM >= 0x075700
    /* Or cancelling a transfer would block the loop until its name look-up returned. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    if (request->body.length > 0) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.length);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body.data);
        curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, allow_one_sending);
        curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    }
}

static void authorities_ready(struct authorities_user *trust, const char *failure)
{
    struct transfer *transfer = CONTAINER_OF(trust, struct transfer, trust);
    transfer->failure = failure;
    transfer->done = failure != NULL;
    if (failure)
        report(transfer);
    else
        curl_multi_add_handle(transfer->transfers->multi.handle, transfer->easy);
}

struct transfer *transfer_start(struct transfers *transfers, struct transfer_request request,
                                const struct transfer_events *events, void *context)
{
    struct transfer *transfer = memory_new(sizeof(*transfer));
    transfer->transfers = transfers;
    transfer->events = events;
    transfer->context = context;
    transfer->request = request;
    transfer->request.url = arena_string(&transfer->arena, request.url);
    transfer->easy = multi_take(&transfers->multi);
    transfer->received.limit = request.message_bytes + READ_BYTES;
    transfer->trust = (struct authorities_user){.easy = transfer->easy, .ready = authorities_ready};
    configure(transfer->easy, transfer);
    if (request.is_plain_http ||
        authorities_apply(&transfers->authorities, request.ca_file, &transfer->trust))
        curl_multi_add_handle(transfers->multi.handle, transfer->easy);
    return transfer;
}
