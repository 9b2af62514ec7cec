/*
 * The echo server on stdio. It flushes once for each read.
 *
 *   echo handshake | per-request
 */
#include <string.h>
#include <unistd.h>

#include "answer.h"

int main(int argc, char **argv)
{
    static char input[1 << 20];
    static char output[1 << 16];
    bool per_request = argc > 1 && strcmp(argv[1], "per-request") == 0;
    size_t held = 0;
    setvbuf(stdout, output, _IOFBF, sizeof output);
    for (ssize_t count; (count = read(STDIN_FILENO, input + held, sizeof input - held)) > 0;) {
        char *line = input;
        char *end = input + held + count;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));) {
            *newline = '\0';
            print_answer(stdout, line, per_request);
            line = newline + 1;
        }
        held = (size_t)(end - line);
        memmove(input, line, held);
        fflush(stdout);
    }
    return 0;
}
