#include "app/config/acme.h"

#include "app/config/file.h"

#include <string.h>
#include <unistd.h>

#define HTTPS_PORT 443
#define HOST_BYTES_MAX 250 /* with ".pem", it names a file */
#define LABEL_BYTES_MAX 63
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz"

/* RFC 8555 §7.3: one address, and no header fields. */
static bool read_email(struct reader *reader, const struct item *item, void *target)
{
    const char **email = target;
    if (!read_text(reader, item, email))
        return false;
    const char *at = strchr(*email, '@');
    return (at && at != *email && at[1] && !strchr(at + 1, '@') &&
            !strpbrk(*email, " \t\r\n,?%:<>")) ||
           reader_fail(reader, item->value, "\"%s\" is not one address such as me@example.com",
                       *email);
}

static bool read_directory(struct reader *reader, const struct item *item, void *target)
{
    const char **text = target;
    struct url url;
    if (!read_text(reader, item, text))
        return false;
    return (slice_starts_with(slice_of(*text), "https://") &&
            url_parse(reader->arena, *text, &url) && !url.has_userinfo) ||
           reader_fail(reader, item->value,
                       "\"directory\" takes an https URL with no password, such as %s",
                       ACME_DEFAULT_DIRECTORY);
}

bool read_acme(struct reader *reader, const struct item *item, void *section)
{
    static const struct setting table[] = {
        {"agreeToTerms", read_boolean, offsetof(struct acme_section, agrees_to_terms)},
        {"email", read_email, offsetof(struct acme_section, settings.email)},
        {"directory", read_directory, offsetof(struct acme_section, settings.directory)},
        {"caFile", read_path, offsetof(struct acme_section, settings.ca_file)},
        {0},
    };
    ((struct acme_section *)section)->key = item->key;
    return reader_fill(reader, item, table, section, "\"acme\"");
}

bool acme_is_wanted(const struct config_options *options, const struct config_file *file)
{
    return options->may_use_acme && (options->acme || file->acme.key.data);
}

const char *acme_name_problem(const char *host, bool is_public_authority)
{
    const char *dot = strrchr(host, '.');
    const char *last = dot ? dot + 1 : host;
    if (host[0] == '[' || (*last && !last[strspn(last, DIGITS)]))
        return "is an address";
    bool is_valid = strlen(host) <= HOST_BYTES_MAX && !host[strspn(host, LETTERS DIGITS "-.")];
    struct slice rest = slice_of(host);
    for (struct slice label; slice_next(&rest, '.', &label);)
        is_valid &= label.length > 0 && label.length <= LABEL_BYTES_MAX &&
                    !slice_starts_with(label, "-") && !slice_ends_with(label, "-");
    if (!is_valid)
        return "is not made of letters, digits and hyphens, with dots between its parts";
    if (is_public_authority && (!dot || text_equal(last, "localhost") ||
                                text_equal(last, "local") || text_equal(last, "internal")))
        return "is not in the public DNS";
    return NULL;
}

static bool check_name_and_port(bool has_listen, struct config *config, struct error *error)
{
    struct url url;
    if (!config->public_url || !url_parse(&config->policy->arena, config->public_url, &url) ||
        !text_equal(url.scheme, "https"))
        return error_set(error, "ACME needs --public-url (\"publicUrl\"), with https and the name "
                                "to certify, such as https://mcp.example.com");
    const char *problem =
        acme_name_problem(url.host, text_equal(config->acme.directory, ACME_DEFAULT_DIRECTORY));
    if (problem)
        return error_set(error,
                         "ACME cannot certify \"%s\", which %s; put a name such as "
                         "mcp.example.com in the public URL, or use --tls-cert",
                         url.host, problem);
    if (url.port != HTTPS_PORT && !has_listen)
        return error_set(error,
                         "the public URL has port %d, but an ACME authority connects to port 443; "
                         "leave the port out, or give --listen and forward both ports to it",
                         url.port);
    config->acme.name = url.host;
    return true;
}

bool acme_apply(const struct config_options *options, struct config_file *file, bool has_listen,
                struct config *config, struct error *error)
{
    const struct acme_section *section = &file->acme;
    if (!options->acme && !section->agrees_to_terms)
        return reader_fail(&file->reader, section->key,
                           "\"acme\" needs \"agreeToTerms\": true, or --acme, by which you accept "
                           "the terms of the certificate authority");
    if (config->tls_key)
        return error_set(error, "ACME obtains the certificate, so it does not go with --tls-cert "
                                "and --tls-key (\"tls\"); remove one or the other");
    config->acme = section->settings;
    if (!config->acme.directory)
        config->acme.directory = ACME_DEFAULT_DIRECTORY;
    if (config->acme.ca_file && access(config->acme.ca_file, R_OK) != 0)
        return error_set(error, "cannot read acme.caFile %s: %m", config->acme.ca_file);
    return check_name_and_port(has_listen, config, error);
}
