#include "mcp/backend/channel/transfers.h"

#include "core/base/list.h"
#include "core/base/text.h"
#include "core/base/url.h"
#include "mcp/backend/channel/authorities.h"
#include "web/fetch_route.h"

#include <stdlib.h>

#define CONNECT_SECONDS 30L
#define REUSE_SECONDS 3L /* many servers close an idle connection after five */
#define REDIRECTS_MAX 3
#define COOKIES_MAX 50
#define READ_BYTES ((size_t)16 * 1024 * 1024) /* more than libcurl reads in one turn */

struct transfers {
    CURLM *multi;
    uv_timer_t timer;
    struct list sockets;
    struct list eventful; /* transfers with something to report */
    struct authorities authorities;
    size_t count;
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

struct watched_socket {
    struct link link;
    uv_poll_t poll;
    struct transfers *transfers;
    curl_socket_t descriptor;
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
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    if (slice_trim((struct slice){bytes, size * count}).length == 0 && status >= 200 &&
        !is_redirect(status)) {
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

static void close_soon(struct transfers *transfers);

static void free_transfer(struct transfer *transfer)
{
    struct transfers *transfers = transfer->transfers;
    curl_multi_remove_handle(transfers->multi, transfer->easy);
    curl_easy_cleanup(transfer->easy);
    authorities_release(&transfer->trust);
    list_remove(&transfer->link);
    curl_slist_free_all(transfer->request.headers);
    buffer_free(&transfer->request.body);
    buffer_free(&transfer->received);
    arena_free(&transfer->arena);
    free(transfer);
    transfers->count--;
    close_soon(transfers);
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
    curl_multi_remove_handle(transfer->transfers->multi, transfer->easy);
    curl_easy_setopt(transfer->easy, CURLOPT_URL, target);
    curl_multi_add_handle(transfer->transfers->multi, transfer->easy);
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

static void drive(struct transfers *transfers, curl_socket_t descriptor, int readiness)
{
    int left;
    curl_multi_socket_action(transfers->multi, descriptor, readiness, &left);
    for (const CURLMsg *message; (message = curl_multi_info_read(transfers->multi, &left));)
        note_done(message->easy_handle, message->data.result);
    for (struct link *link; (link = list_shift(&transfers->eventful));)
        report(CONTAINER_OF(link, struct transfer, link));
}

static void socket_ready(uv_poll_t *poll, int status, int events)
{
    const struct watched_socket *watched = CONTAINER_OF(poll, struct watched_socket, poll);
    int readiness = ((events & UV_READABLE) ? CURL_CSELECT_IN : 0) |
                    ((events & UV_WRITABLE) ? CURL_CSELECT_OUT : 0);
    /* libuv tells only that something failed; libcurl finds out what by trying. */
    drive(watched->transfers, watched->descriptor,
          status < 0 ? CURL_CSELECT_IN | CURL_CSELECT_OUT | CURL_CSELECT_ERR : readiness);
}

static void free_socket(uv_handle_t *poll)
{
    free(CONTAINER_OF(poll, struct watched_socket, poll));
}

static void unwatch_socket(struct watched_socket *watched)
{
    list_remove(&watched->link);
    uv_close((uv_handle_t *)&watched->poll, free_socket);
}

static int watch_socket(CURL *easy, curl_socket_t descriptor, int wanted, void *context,
                        void *assigned)
{
    (void)easy;
    struct transfers *transfers = context;
    struct watched_socket *watched = assigned;
    if (wanted == CURL_POLL_REMOVE) {
        if (watched)
            unwatch_socket(watched);
        return 0;
    }
    if (!watched) {
        watched = memory_new(sizeof(*watched));
        if (uv_poll_init_socket(transfers->timer.loop, &watched->poll, descriptor) != 0) {
            free(watched);
            return 0;
        }
        watched->transfers = transfers;
        watched->descriptor = descriptor;
        list_append(&transfers->sockets, &watched->link);
        curl_multi_assign(transfers->multi, descriptor, watched);
    }
    uv_poll_start(&watched->poll,
                  ((wanted & CURL_POLL_IN) ? UV_READABLE : 0) |
                      ((wanted & CURL_POLL_OUT) ? UV_WRITABLE : 0),
                  socket_ready);
    return 0;
}

static void timer_fired(uv_timer_t *timer)
{
    drive(CONTAINER_OF(timer, struct transfers, timer), CURL_SOCKET_TIMEOUT, 0);
}

static int set_timer(CURLM *multi, long delay_ms, void *context)
{
    (void)multi;
    struct transfers *transfers = context;
    if (delay_ms < 0)
        uv_timer_stop(&transfers->timer);
    else
        uv_timer_start(&transfers->timer, timer_fired, (uint64_t)delay_ms, 0);
    return 0;
}

struct transfers *transfers_new(uv_loop_t *loop)
{
    struct transfers *transfers = memory_new(sizeof(*transfers));
    uv_timer_init(loop, &transfers->timer);
    transfers->authorities.loop = loop;
    transfers->multi = memory_check(curl_multi_init());
    curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETDATA, transfers);
    curl_multi_setopt(transfers->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(transfers->multi, CURLMOPT_TIMERDATA, transfers);
    return transfers;
}

void transfers_reload(struct transfers *transfers)
{
    authorities_forget(&transfers->authorities);
}

static void free_transfers(uv_handle_t *timer)
{
    struct transfers *transfers = CONTAINER_OF(timer, struct transfers, timer);
    curl_multi_cleanup(transfers->multi);
    authorities_forget(&transfers->authorities);
    LIST_EACH (link, &transfers->sockets)
        unwatch_socket(CONTAINER_OF(link, struct watched_socket, link));
    free(transfers);
}

static void close_soon(struct transfers *transfers)
{
    if (transfers->closing && transfers->count == 0)
        uv_close((uv_handle_t *)&transfers->timer, free_transfers);
}

void transfers_close(struct transfers *transfers)
{
    transfers->closing = true;
    close_soon(transfers);
}

static void configure(CURL *easy, struct transfer *transfer)
{
    const struct transfer_request *request = &transfer->request;
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, request->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "postern/" POSTERN_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, REUSE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, request->timeout_ms);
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
        curl_multi_add_handle(transfer->transfers->multi, transfer->easy);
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
    transfer->easy = memory_check(curl_easy_init());
    transfer->received.limit = request.message_bytes + READ_BYTES;
    transfer->trust = (struct authorities_user){.easy = transfer->easy, .ready = authorities_ready};
    configure(transfer->easy, transfer);

    struct url url;
    bool parsed = url_parse(&transfer->arena, request.url, &url);
    if (parsed && url_host_is_loopback(url.host))
        curl_easy_setopt(transfer->easy, CURLOPT_PROXY, "");
    if ((parsed && text_equal(url.scheme, "http")) ||
        authorities_apply(&transfers->authorities, request.ca_file, &transfer->trust))
        curl_multi_add_handle(transfers->multi, transfer->easy);
    transfers->count++;
    return transfer;
}
