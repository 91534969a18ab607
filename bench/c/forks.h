/* SPDX-License-Identifier: MIT */
/*
 * What a driver gives to the workloads of fork and join. Rayon's driver links them too, so that
 * every library runs the same machine code between its forks: rayon/src/forks.rs mirrors this file.
 */
#ifndef BENCH_FORKS_H
#define BENCH_FORKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct forker {
	/* Calls @work as one of the library's threads. It will make @forks, or else run loops. */
	void (*enter)(void (*work)(void), bool forks);

	/* These two do nothing but fork, so each library has its own, to inline what it can. */
	int64_t (*fib)(int n);	    /* forks at each n from 2 up */
	int64_t (*flat)(int forks); /* each half adds one to its own count; returns their sum */

	void (*fork_join)(int (*half)(void *), void *first, void *second);
	void (*parallel_for)(size_t count, bool even); /* calls run_item() for each */
};

void run_item(size_t index);

/* Runs the workload that @name and @count give, and reports. False if there is no such workload. */
bool run_forks(const struct forker *forker, const char *name, int count);

#ifdef __cplusplus
}
#endif

#endif
