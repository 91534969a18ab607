/* SPDX-License-Identifier: MIT */
#include "measure.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static struct counter *callbacks; /* one for each thread that runs any */
static int callback_threads;

void require(bool ok, const char *problem)
{
	if (ok)
		return;
	fprintf(stderr, "%s\n", problem);
	_exit(1);
}

void counter_add(struct counter *counter, int64_t amount)
{
	int64_t value = atomic_load_explicit(&counter->value, memory_order_relaxed);

	atomic_store_explicit(&counter->value, value + amount, memory_order_release);
}

int64_t counter_sum(const struct counter *counters, int count)
{
	int64_t sum = 0;

	for (int i = 0; i < count; i++)
		sum += atomic_load_explicit(&counters[i].value, memory_order_acquire);
	return sum;
}

void callbacks_init(int threads)
{
	callbacks = allocate(threads, sizeof(*callbacks));
	callback_threads = threads;
}

void callbacks_count_one(void)
{
	static atomic_int taken;
	static _Thread_local struct counter *mine;

	if (!mine) {
		int index = atomic_fetch_add_explicit(&taken, 1, memory_order_relaxed);

		require(index < callback_threads, "too many threads ran callbacks");
		mine = &callbacks[index];
	}
	counter_add(mine, 1);
}

int64_t callbacks_total(void)
{
	return counter_sum(callbacks, callback_threads);
}

static int64_t clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * SEC + time.tv_nsec;
}

int64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

int64_t cpu_ns(void)
{
	return clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

void sleep_ns(int64_t ns)
{
	struct timespec time = { .tv_sec = ns / SEC, .tv_nsec = ns % SEC };

	if (ns > 0)
		nanosleep(&time, NULL);
}

double rss_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[128];

	require(file && fgets(line, sizeof(line), file), "cannot read /proc/self/statm");
	fclose(file);
	return strtod(line + strcspn(line, " "), NULL) * (double)sysconf(_SC_PAGESIZE);
}

int64_t below(uint64_t *seed, int64_t limit)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return (int64_t)((*seed >> 32) * (uint64_t)limit >> 32);
}

static int ascending(const void *left, const void *right)
{
	int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

	return (a > b) - (a < b);
}

double quantile_of(int64_t *values, int64_t count, int per_mille)
{
	int64_t index = count * per_mille / 1000;

	qsort(values, count, sizeof(*values), ascending);
	return (double)values[index];
}

void *allocate(int64_t count, size_t size)
{
	void *memory = NULL;

	require(!posix_memalign(&memory, _Alignof(struct counter), count * size), "out of memory");
	return memset(memory, 0, count * size);
}

pthread_t start_thread(void *(*body)(void *), void *arg)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, body, arg), "cannot start a thread");
	return thread;
}

int positive_number(const char *text)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (*end || number < 1 || number > INT_MAX) {
		fprintf(stderr, "'%s' is not a positive number\n", text);
		_exit(1);
	}
	return (int)number;
}

int workers_wanted(void)
{
	const char *text = getenv("BENCH_WORKERS");

	return text ? positive_number(text) : 2;
}

void report(const char *metric, double value)
{
	printf("%s %.2f\n", metric, value);
}
