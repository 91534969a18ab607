/* SPDX-License-Identifier: MIT */
#ifndef HTTP_OPTIONS_H
#define HTTP_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

struct options {
	const char *address;
	int port;
	int64_t idle_timeout, request_timeout, stall_after;
	int workers, queue;
	int rate, in_flight; /* for each client; zero: no limit */
	int cores;
};

/*
 * Ends the program after --help or a mistake. @cores is the default for --cores, or zero if the
 * server has no such option.
 */
struct options options_parse(int argc, char **argv, int cores);

/* Whether @text is all one decimal number from @min to @max. */
bool parse_number(const char *text, int min, int max, int *number);

#endif
