#include "mcp/backend/channel/authorities.h"

#include "core/base/text.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

struct authority_set {
    struct link link;
    size_t references;
    struct arena arena;
    const char *ca_file; /* as configured; empty for the system's */
    const char *file;
    const char *directory; /* NULL with a caFile */
    const char *label;

    uv_work_t work;
    X509_STORE *store; /* the other thread's until `loaded`; NULL if loading failed */
    bool loaded;
    struct list waiting;
};

static void release(struct authority_set *set)
{
    if (--set->references > 0)
        return;
    X509_STORE_free(set->store);
    arena_free(&set->arena);
    free(set);
}

static CURLcode install_store(CURL *easy, void *ssl_context, void *store)
{
    (void)easy;
    return SSL_CTX_set1_verify_cert_store(ssl_context, store) ? CURLE_OK : CURLE_SSL_CACERT_BADFILE;
}

/*
 * libcurl reuses connections and TLS sessions among requests with equal options, and cannot see the
 * store. The label, a path that cannot exist, keeps what one set has accepted from the others.
 */
static void apply(const struct authority_set *set, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, set->label);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, install_store);
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, set->store);
}

static void load(uv_work_t *work)
{
    struct authority_set *set = CONTAINER_OF(work, struct authority_set, work);
    X509_STORE *store = memory_check(X509_STORE_new());
    /* As in libcurl, an intermediate certificate may be what is trusted. */
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    bool has_file = set->file && X509_STORE_load_file(store, set->file);
    bool has_directory = set->directory && X509_STORE_load_path(store, set->directory);
    ERR_clear_error();
    if (has_file || has_directory)
        set->store = store;
    else
        X509_STORE_free(store);
}

static void finish_loading(uv_work_t *work, int status)
{
    (void)status;
    struct authority_set *set = CONTAINER_OF(work, struct authority_set, work);
    const char *failure = NULL;
    set->loaded = true;
    if (!set->store) {
        failure = "its caFile cannot be read, or holds no certificate in PEM form";
        /* The next connection tries again. The other thread's reference keeps it until below. */
        set->references -= set->link.list != NULL;
        list_remove(&set->link);
    }
    for (struct link *link; (link = list_shift(&set->waiting));) {
        struct authorities_user *user = CONTAINER_OF(link, struct authorities_user, link);
        if (!failure)
            apply(set, user->easy);
        user->ready(user, failure);
    }
    release(set);
}

static const char *system_path(struct arena *arena, const char *variable, CURL *easy,
                               CURLINFO built_in)
{
    char *path = getenv(variable);
    if (!path || !*path)
        curl_easy_getinfo(easy, built_in, &path);
    return arena_string(arena, path);
}

static struct authority_set *start_loading(struct authorities *authorities, const char *ca_file,
                                           CURL *easy)
{
    struct authority_set *set = memory_new(sizeof(*set));
    struct arena *arena = &set->arena;
    set->references = 2; /* the list's and the other thread's */
    set->file = set->ca_file = arena_string(arena, ca_file);
    if (!*ca_file) {
        set->file = system_path(arena, "SSL_CERT_FILE", easy, CURLINFO_CAINFO);
        set->directory = system_path(arena, "SSL_CERT_DIR", easy, CURLINFO_CAPATH);
    }
    set->label = arena_format(arena, "/dev/null/%u", ++authorities->loads);
    list_append(&authorities->sets, &set->link);
    uv_queue_work(authorities->loop, &set->work, load, finish_loading);
    return set;
}

static struct authority_set *find(const struct authorities *authorities, const char *ca_file)
{
    LIST_EACH (link, &authorities->sets) {
        struct authority_set *set = CONTAINER_OF(link, struct authority_set, link);
        if (text_equal(set->ca_file, ca_file))
            return set;
    }
    return NULL;
}

void authorities_open(struct authorities *authorities, uv_loop_t *loop)
{
    struct slice library = slice_of(curl_version_info(CURLVERSION_NOW)->ssl_version);
    *authorities =
        (struct authorities){.loop = loop, .uses_openssl = slice_starts_with(library, "OpenSSL")};
}

bool authorities_apply(struct authorities *authorities, const char *ca_file,
                       struct authorities_user *user)
{
    if (!authorities->uses_openssl) {
        if (ca_file)
            curl_easy_setopt(user->easy, CURLOPT_CAINFO, ca_file);
        return true;
    }
    ca_file = ca_file ? ca_file : "";
    struct authority_set *set = find(authorities, ca_file);
    user->set = set ? set : start_loading(authorities, ca_file, user->easy);
    user->set->references++;
    if (user->set->loaded)
        apply(user->set, user->easy);
    else
        list_append(&user->set->waiting, &user->link);
    return user->set->loaded;
}

void authorities_release(struct authorities_user *user)
{
    list_remove(&user->link);
    if (user->set)
        release(user->set);
}

void authorities_forget(struct authorities *authorities)
{
    for (struct link *link; (link = list_shift(&authorities->sets));)
        release(CONTAINER_OF(link, struct authority_set, link));
}
