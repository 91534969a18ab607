/* SPDX-License-Identifier: MIT */
/* Durations in nanoseconds, kept to within 3%. One thread writes a histogram. */
#ifndef BENCH_HISTOGRAM_H
#define BENCH_HISTOGRAM_H

#include <stdint.h>

/* Each power of two is divided into 2^HISTOGRAM_BITS buckets. */
#define HISTOGRAM_BITS 5
#define HISTOGRAM_BUCKETS (64 << HISTOGRAM_BITS)

struct histogram {
	int64_t count, sum, max;
	int64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, int64_t duration);
void histogram_merge(struct histogram *into, const struct histogram *from);

/* Reports the median, the 99.9th percentile and the maximum. */
void histogram_report(const struct histogram *histogram);

#endif
