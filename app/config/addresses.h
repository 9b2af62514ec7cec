/* Readers of settings that name addresses, origins and hosts. Private to this folder. */
#pragma once

#include "app/config/reader.h"

/* The target is a struct address_ranges. */
setting_reader read_ranges;

/* The target of each is a const char *. */
setting_reader read_origin;
setting_reader read_proxy;

/* The target of each is a struct strings. A host may be written "*.example.com". */
setting_reader read_hosts;
setting_reader read_redirect_hosts; /* also schemes, such as "cursor://" */
setting_reader read_proxied_hosts;  /* also "*" */
