/* What decides whether a running backend can be kept across a reload. */
#include "app/config/backend.h"

#include <string.h>

static void append_field(struct buffer *out, const char *text)
{
    buffer_append_integer(out, text ? (int64_t)strlen(text) : -1);
    buffer_append_byte(out, ':');
    buffer_append_text(out, text);
}

static void append_pairs(struct buffer *out, struct arena *arena, const struct user_pair *pairs,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        append_field(out, pairs[i].name);
        append_field(out, user_text_expand(arena, pairs[i].value, "${user}"));
        for (const struct secret_use *use = pairs[i].secrets; use; use = use->next) {
            append_field(out, arena_format(arena, "${secret:%s}", use->name));
            append_field(out, user_text_expand(arena, use->after, "${user}"));
        }
    }
    append_field(out, NULL);
}

static void append_sandbox(struct buffer *out, struct arena *arena,
                           const struct sandbox_settings *sandbox)
{
    append_field(out, arena_format(arena, "%d %d %zu %zu", sandbox->enabled, sandbox->offline,
                                   sandbox->read_count, sandbox->write_count));
    /* A file that has become private must be taken from the children that are running. */
    append_field(out, sandbox->readable);
    for (size_t i = 0; i < sandbox->read_count; i++)
        append_field(out, user_text_expand(arena, sandbox->read[i], "${user}"));
    for (size_t i = 0; i < sandbox->write_count; i++)
        append_field(out, user_text_expand(arena, sandbox->write[i], "${user}"));
}

const char *backend_fingerprint(struct arena *arena, const struct service *service)
{
    const struct backend_settings *backend = &service->backend;
    struct buffer fields = {0};
    append_field(&fields,
                 arena_format(arena, "%d %d %d %d %d %d %lld %lld %lld", backend->kind,
                              backend->eras, backend->needs_user, backend->shared,
                              backend->relay_roots, backend->sse_only,
                              (long long)backend->start_seconds, (long long)backend->call_seconds,
                              (long long)backend->idle_seconds));
    append_field(&fields, backend->problem);
    append_field(&fields, backend->url);
    append_field(&fields, backend->ca_file);
    /* An upstream's assertions name the issuer, which is a part of the service's URL. */
    append_field(&fields, backend->url ? service->url : NULL);
    const struct upstream_oauth *oauth = &backend->connection.oauth;
    append_field(&fields, oauth->enabled ? strings_join(arena, oauth->scopes, " ") : NULL);
    append_field(&fields, oauth->client_id);
    append_field(&fields, oauth->client_secret);
    append_field(&fields, oauth->issuer);
    append_field(&fields, oauth->metadata_url);
    append_field(&fields, oauth->token_url);
    append_field(&fields, backend->run_as);
    append_sandbox(&fields, arena, &backend->sandbox);
    append_field(&fields, user_text_expand(arena, backend->directory, "${user}"));
    append_pairs(&fields, arena, backend->environment, backend->environment_count);
    append_pairs(&fields, arena, backend->headers, backend->header_count);
    for (size_t i = 0; i < backend->argument_count; i++)
        append_field(&fields, user_text_expand(arena, backend->arguments[i], "${user}"));
    const char *fingerprint =
        service_binding(arena, service->name, buffer_text(&fields), (struct strings){0});
    buffer_wipe(&fields);
    return fingerprint;
}
