/* SPDX-License-Identifier: MIT */
#include "histogram.h"

#include "../c/measure.h"

#define STEPS (1 << HISTOGRAM_BITS)

static int bucket_of(int64_t duration)
{
	int shift = 63 - __builtin_clzll(duration | STEPS) - HISTOGRAM_BITS;

	return shift * STEPS + (int)(duration >> shift);
}

static int64_t highest_in(int bucket)
{
	int shift = bucket < STEPS ? 0 : bucket / STEPS - 1;

	return ((int64_t)(bucket - shift * STEPS + 1) << shift) - 1;
}

void histogram_add(struct histogram *histogram, int64_t duration)
{
	histogram->buckets[bucket_of(duration)]++;
	histogram->count++;
	histogram->sum += duration;
	if (duration > histogram->max)
		histogram->max = duration;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
	into->count += from->count;
	into->sum += from->sum;
	if (from->max > into->max)
		into->max = from->max;
}

static double quantile(const struct histogram *histogram, int per_mille)
{
	int64_t left = (histogram->count * per_mille + 999) / 1000;
	int bucket = 0;

	while (left > histogram->buckets[bucket])
		left -= histogram->buckets[bucket++];
	return (double)(highest_in(bucket) < histogram->max ? highest_in(bucket) : histogram->max);
}

void histogram_report(const struct histogram *histogram)
{
	require(histogram->count > 0, "nothing was timed");
	report("p50_ns", quantile(histogram, 500));
	report("p999_ns", quantile(histogram, 999));
	report("max_ns", (double)histogram->max);
}
