/* SPDX-License-Identifier: MIT */
/* What every C driver measures with: clocks, random numbers, counters and its report. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "peer.h"

/* Only one thread writes it, and no two share a cache line or its prefetched neighbour. */
struct counter {
	_Alignas(128) _Atomic int64_t value;
};

void counter_add(struct counter *counter, int64_t amount);
int64_t counter_sum(const struct counter *counters, int count);

/* Counts the callbacks that have run, on up to @threads threads. */
void callbacks_init(int threads);
void callbacks_count_one(void);
int64_t callbacks_total(void);

int64_t now_ns(void);
int64_t cpu_ns(void); /* of the whole process */
void sleep_ns(int64_t ns);
double rss_bytes(void);

/* A random number from 0 to @limit - 1. @limit is below 2^32. */
int64_t below(uint64_t *seed, int64_t limit);

/* Sorts @values, and returns the one that @per_mille of them lie below. */
double quantile_of(int64_t *values, int64_t count, int per_mille);

/* These end the program when they fail. */
void *allocate(int64_t count, size_t size); /* zeroed, and its pages touched */
pthread_t start_thread(void *(*body)(void *), void *arg);
int positive_number(const char *text);

/* $BENCH_WORKERS, or 2. */
int workers_wanted(void);

/* Prints one figure for the runner. */
void report(const char *metric, double value);

#endif
