/* SPDX-License-Identifier: MIT */
/* The property test: plays the scripts that a range of seeds gives. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "play.h"
#include "trace.h"

#define DEFAULT_COUNT 3000
#define MAX_SCRIPT 2000
#define HANG_SECONDS 60
#define EXIT_SKIPPED 77

static char advice[PATH_MAX];
static size_t advice_length;
static struct sigaction previous[NSIG];

/* A hang or a crash deserves the trace and the seed as much as a wrong answer does. */
static void report(int signal)
{
	trace_print();
	if (write(STDERR_FILENO, advice, advice_length) < 0)
		_exit(EXIT_FAILURE);
	sigaction(signal, &previous[signal], NULL);
	if (signal != SIGSEGV)
		(void)raise(signal);
}

static void report_on(int signal)
{
	struct sigaction action = { .sa_handler = report };

	sigaction(signal, &action, &previous[signal]);
}

static int play_seed(const char *program, unsigned int seed)
{
	static uint8_t script[MAX_SCRIPT];
	size_t size;

	advice_length =
		(size_t)snprintf(advice, sizeof(advice), "Seed %u failed. Again: %.999s 1 %u\n",
				 seed, program, seed);
	srandom(seed);
	size = random() % 2 ? MAX_SCRIPT : MAX_SCRIPT / 8;
	size = 1 + random() % size;
	for (size_t i = 0; i < size; i++)
		script[i] = (uint8_t)random();
	alarm(HANG_SECONDS);
	return play(script, size);
}

static unsigned int number(const char *text)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (*end || value < 1 || value > INT_MAX) {
		(void)fprintf(stderr, "'%s' is not a positive number\n", text);
		(void)fputs("Usage: property [COUNT [FIRST_SEED]]\n", stderr);
		exit(2);
	}
	return (unsigned int)value;
}

int main(int argc, char **argv)
{
	unsigned int count = argc > 1 ? number(argv[1]) : DEFAULT_COUNT;
	unsigned int first = argc > 2 ? number(argv[2]) : 1;
	long total = 0;

	report_on(SIGABRT);
	report_on(SIGALRM);
	report_on(SIGILL); /* the runtime's assertions */
	report_on(SIGSEGV);
	for (unsigned int seed = first; seed < first + count; seed++) {
		int runs = play_seed(argv[0], seed);

		if (runs < 0) {
			puts("Skipped: this system refuses the back end that $CHIME_BACKEND names");
			return EXIT_SKIPPED;
		}
		total += runs;
	}
	if (count == 1)
		trace_print();
	printf("Seeds %u to %u agree with the model, in %ld runs\n", first, first + count - 1,
	       total);
	return 0;
}
