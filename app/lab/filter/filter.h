/* The HTTP filter through which the lab sees every request and reply of the server. */
#pragma once

#include "app/lab/lab.h"

struct http_filter filter_of_lab(struct lab *lab);
