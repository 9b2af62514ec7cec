#include "app/acme/cure.h"

#include "core/base/memory.h"
#include "core/base/text.h"

#define OWN_PORT                                                                                   \
    "the name's port 443 must lead to postern itself: correct its A and AAAA records, and turn "   \
    "off any proxy or CDN that ends TLS in front"
#define OWN_NAME "put a name of your own, which this authority issues for, in the public URL"
#define EMAIL "correct acme.email, or leave it out"

static const struct {
    const char *type;
    const char *cure;
} cures[] = {
    {"caa", "add this authority to the CAA records of the name or its parent, or remove them"},
    {"connection", "open port 443 to the whole internet, in the firewall and the router, and point "
                   "the name's A record at this machine. An AAAA record needs --listen '[::]:443'"},
    {"dns", "add an A record for the name, with this machine's public address"},
    {"externalAccountRequired",
     "postern has no external account binding: choose another acme.directory, or use --tls-cert"},
    {"incorrectResponse", OWN_PORT},
    {"invalidContact", EMAIL},
    {"malformed", "check the name in the public URL, and acme.email"},
    {"rateLimited",
     "wait, and keep the data directory across restarts, as it holds the certificate"},
    {"rejectedIdentifier", OWN_NAME},
    {"tls", OWN_PORT},
    {"unauthorized", OWN_PORT ". If the account is at fault, remove acme/account.key from the "
                              "data directory"},
    {"unsupportedContact", EMAIL},
    {"unsupportedIdentifier", OWN_NAME},
    {"userActionRequired", "open the authority's link, and do as it says"},
};

const char *acme_cure_for(const char *type)
{
    for (size_t i = 0; i < COUNT_OF(cures); i++)
        if (text_equal(cures[i].type, type))
            return cures[i].cure;
    return ACME_CURE_WAIT;
}
