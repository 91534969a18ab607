/* SPDX-License-Identifier: MIT */
#ifndef SERVER_OPTIONS_H
#define SERVER_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

struct options {
	const char *address;
	int port;
	int64_t idle_timeout, request_timeout;
	int workers, queue;
};

/* Ends the program after --help or a mistake. */
struct options options_parse(int argc, char **argv);

/* Whether @text is all one decimal number from @min to @max. */
bool parse_number(const char *text, int min, int max, int *number);

#endif
