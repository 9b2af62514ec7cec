/*
 * Keeps a request waiting until a short-lived token has expired by the client's own clock. However
 * fast the client is, it then knows that its token is over before the lab refuses that token.
 */
#pragma once

#include "app/lab/lab.h"

void hold_begin(struct lab *lab, struct http_exchange *exchange);

/* Lets every waiting request go on now. */
void hold_end_all(struct lab *lab);
