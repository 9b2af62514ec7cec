/* Which certificate to obtain, and from whom. */
#pragma once

#define ACME_DEFAULT_DIRECTORY "https://acme-v02.api.letsencrypt.org/directory"

struct acme_settings {
    const char *name; /* letters, digits, hyphens and dots; NULL if ACME is off */
    const char *directory;
    const char *email;   /* or NULL */
    const char *ca_file; /* NULL: the system's authorities */
};
