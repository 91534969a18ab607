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
		"Usage: torture [SECONDS [SEED [again|KIND]]]\n"
		"Plays the rounds from SEED on, or with 'again' that one over and over.\n"
		"With a KIND it plays only those: jobs, freezes, groups, waits, stalls,\n"
		"suspensions, gates, forks or purges.\n",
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

static unsigned int next_of_kind(unsigned int seed, const char *kind)
{
	for (unsigned int i = 0; i < SEED_CYCLE; i++)
		if (!kind || strcmp(round_kind(seed + i), kind) == 0)
			return seed + i;
	usage(kind);
}

int main(int argc, char **argv)
{
	int64_t until = real_time(CLOCK_MONOTONIC) + (argc > 1 ? number(argv[1]) : 5) * CHIME_SEC;
	unsigned int seed = argc > 2 ? number(argv[2]) : real_time(CLOCK_REALTIME) % CHIME_SEC;
	bool repeats = argc > 3 && strcmp(argv[3], "again") == 0;
	const char *kind = argc > 3 && !repeats ? argv[3] : NULL;
	unsigned int rounds = 0;
	int64_t tasks = 0;

	if (argc > 4)
		usage(argv[argc - 1]);
	seed = next_of_kind(seed, kind);
	printf("From seed %u: ", seed);
	fflush(stdout);
	watchdog_start();
	do {
		int64_t made = round_play(seed);

		if (made < 0) {
			puts("skipped, as this system refuses the back end in $CHIME_BACKEND");
			return EXIT_SKIPPED;
		}
		tasks += made;
		rounds++;
		seed = repeats ? seed : next_of_kind(seed + 1, kind);
	} while (real_time(CLOCK_MONOTONIC) < until);
	printf("%u rounds, %" PRId64 " tasks, no fault\n", rounds, tasks);
	return 0;
}
