/* SPDX-License-Identifier: MIT */
/* Plays rounds until the time is up. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "torture.h"

#define EXIT_SKIPPED 77

__attribute__((noreturn)) static void usage(const char *bad)
{
	fprintf(stderr,
		"torture: cannot use '%s'\n"
		"Usage: torture [SECONDS [SEED [again|groups]]]\n"
		"Plays the rounds from SEED on, or with 'again' that one over and over.\n"
		"With 'groups' it plays only those that have groups.\n",
		bad);
	exit(2);
}

static unsigned int number(const char *text)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (end == text || *end || value > UINT_MAX)
		usage(text);
	return (unsigned int)value;
}

static int64_t real_time(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * CHIME_SEC + now.tv_nsec;
}

int main(int argc, char **argv)
{
	int64_t until = real_time(CLOCK_MONOTONIC) + (argc > 1 ? number(argv[1]) : 5) * CHIME_SEC;
	unsigned int first = argc > 2 ? number(argv[2]) : real_time(CLOCK_REALTIME) % CHIME_SEC;
	unsigned int rounds = 0, step = 1;
	int64_t tasks = 0;

	if (argc == 4 && strcmp(argv[3], "again") == 0) {
		step = 0;
	} else if (argc == 4 && strcmp(argv[3], "groups") == 0) {
		step = GROUP_SEEDS;
		first -= first % GROUP_SEEDS;
	} else if (argc > 3) {
		usage(argv[argc - 1]);
	}
	printf("From seed %u: ", first);
	fflush(stdout);
	watchdog_start();
	do {
		int64_t made = round_play(first + rounds * step);

		if (made < 0) {
			puts("skipped, as this system refuses the back end in $CHIME_BACKEND");
			return EXIT_SKIPPED;
		}
		tasks += made;
		rounds++;
	} while (real_time(CLOCK_MONOTONIC) < until);
	printf("%u rounds, %" PRId64 " tasks, no fault\n", rounds, tasks);
	return 0;
}
