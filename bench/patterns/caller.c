/* SPDX-License-Identifier: MIT */
#include "caller.h"

#include <errno.h>
#include <stdlib.h>

enum stage {
	UNTIMED,
	TIMED,
	OVER
};

static _Atomic enum stage stage;    /* the main thread writes */
static pthread_barrier_t all_armed; /* so that no thread arms against others in full flight */

int64_t call_begins(const struct caller *caller)
{
	return caller->timing ? now_ns() : 0;
}

void call_ended(struct caller *caller, int64_t began)
{
	if (caller->timing)
		histogram_add(&caller->calls, now_ns() - began);
}

chime_id caller_arm(struct caller *caller)
{
	int64_t began = call_begins(caller);
	chime_id id = caller->pattern->arm(caller);

	call_ended(caller, began);
	return accepted(id);
}

void caller_cancel(struct caller *caller, chime_id id)
{
	int64_t began = call_begins(caller);
	int err = chime_cancel(pool, id);

	call_ended(caller, began);
	require(!err || (caller->pattern->may_expire && (err == -ENOENT || err == -EBUSY)),
		"chime_cancel failed");
}

chime_id *caller_random_id(struct caller *caller)
{
	return &caller->ids[below(&caller->seed, caller->count)];
}

static bool callers_should_stop(void)
{
	return atomic_load_explicit(&stage, memory_order_relaxed) == OVER;
}

static void *call_in_a_loop(void *arg)
{
	struct caller *caller = arg;

	caller->ids = allocate(caller->count, sizeof(*caller->ids));
	caller->now = chime_now(pool);
	for (int i = 0; i < caller->count; i++)
		caller->ids[i] = caller_arm(caller);
	pthread_barrier_wait(&all_armed);
	while (!callers_should_stop()) {
		caller->timing = atomic_load_explicit(&stage, memory_order_relaxed) == TIMED;
		caller->now = chime_now(pool);
		caller->pattern->batch(caller);
	}
	free(caller->ids);
	return NULL;
}

static int64_t operations_of(const struct caller *callers, int threads)
{
	int64_t sum = 0;

	for (int i = 0; i < threads; i++)
		sum += counter_sum(&callers[i].operations, 1);
	return sum;
}

static void report_mean(const struct caller *callers, int threads)
{
	int64_t before = operations_of(callers, threads), runs = callbacks_total();
	int64_t wall = now_ns(), cpu = cpu_ns();

	sleep_ns(200 * MS);

	double done = (double)(operations_of(callers, threads) - before);

	wall = now_ns() - wall;
	cpu = cpu_ns() - cpu;
	require(done > 0, "no operation finished");
	report("mean_ns", (double)wall / done);
	report("cpu_ns", (double)cpu / done);
	report("expired_pct", 100 * (double)(callbacks_total() - runs) / done);
	report("rss_mb", rss_bytes() / (1 << 20));
}

static void report_tail(struct caller *callers, int threads)
{
	static struct histogram all;

	atomic_store_explicit(&stage, TIMED, memory_order_relaxed);
	sleep_ns(100 * MS);
	atomic_store_explicit(&stage, OVER, memory_order_relaxed);
	for (int i = 0; i < threads; i++) {
		pthread_join(callers[i].thread, NULL);
		histogram_merge(&all, &callers[i].calls);
	}
	histogram_report(&all);
}

void callers_run(const struct call_pattern *pattern, int pending, int threads)
{
	struct caller *callers = allocate(threads, sizeof(*callers));

	require(pending >= threads, "there are fewer timers than threads");
	pthread_barrier_init(&all_armed, NULL, threads + 1);
	for (int i = 0; i < threads; i++) {
		callers[i].pattern = pattern;
		callers[i].index = i;
		callers[i].count = pending / threads;
		callers[i].seed = i + 1;
		callers[i].thread = start_thread(call_in_a_loop, &callers[i]);
	}
	pthread_barrier_wait(&all_armed);
	sleep_ns(100 * MS);
	report_mean(callers, threads);
	report_tail(callers, threads);
	free(callers);
}
