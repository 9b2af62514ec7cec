/*
 * The process between postern and a stdio server: postern itself, executed again as
 *
 *     postern KEEPER_COMMAND ACCOUNT DIRECTORY COMMAND [ARGUMENT...]
 *
 * where ACCOUNT and DIRECTORY may be empty. Descriptors 0 to 2 go to the server. KEEPER_LIFELINE
 * is a socket to postern: the keeper writes there why the server ended, and takes its closing,
 * which even SIGKILL brings about, as the order to end the server and all its descendants. Its
 * environment may ask for a sandbox (mcp/backend/sandbox/request.h).
 */
#pragma once

#define KEEPER_COMMAND "--keeper"
#define KEEPER_LIFELINE 3

/* Marks the server's variables, so that one such as LD_PRELOAD has no effect on the keeper. */
#define KEEPER_VARIABLE_PREFIX "POSTERN_CHILD_"

/* Takes main()'s own arguments, and returns only if they are wrong. */
int keeper_main(int argc, char **argv);
