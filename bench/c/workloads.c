/* SPDX-License-Identifier: MIT */
/*
 * The workloads, and main() of every C and C++ driver. jvm/Workloads.java, go/main.go and
 * tokio/src/main.rs mirror them: change all four together.
 */
#include <stdlib.h>
#include <string.h>

#include "measure.h"

#define BATCH 256

/* The main thread sets these before another can need them. */
static char *timers;
static int64_t *lateness; /* `late` only: minus a timer's deadline, until it fires */

static int64_t callbacks_expected; /* main thread only */

static void *timer_at(int64_t index)
{
	return timers + index * peer.timer_size;
}

static void make_timers(int64_t count)
{
	timers = allocate(count, peer.timer_size);
	for (int64_t i = 0; peer.prepare && i < count; i++)
		peer.prepare(timer_at(i));
}

void fired(void *timer)
{
	if (lateness)
		lateness[((char *)timer - timers) / peer.timer_size] += now_ns();
	callbacks_count_one();
}

static void idle(int64_t duration)
{
	if (peer.run_for)
		peer.run_for(duration);
	else
		sleep_ns(duration);
}

static void await_more(int64_t count)
{
	int64_t limit = now_ns() + 20 * SEC;

	for (callbacks_expected += count; callbacks_total() < callbacks_expected; idle(MS))
		require(now_ns() < limit, "callbacks are missing");
}

/* All is fixed before the thread starts. */
struct churner {
	pthread_t thread;
	int64_t first, count; /* its timers */
	uint64_t seed;
	bool rearm;
	struct counter *operations;
};

static atomic_bool churn_is_over;

static void *churn_on_thread(void *arg)
{
	const struct churner self = *(struct churner *)arg;
	char *mine = timer_at(self.first);
	uint64_t seed = self.seed;

	for (int64_t i = 0; i < self.count; i++)
		peer.arm(mine + i * peer.timer_size, FAR + (self.rearm ? 0 : below(&seed, SEC)));
	while (!atomic_load_explicit(&churn_is_over, memory_order_relaxed)) {
		for (int i = 0; i < BATCH; i++) {
			void *timer = mine + below(&seed, self.count) * peer.timer_size;

			if (self.rearm) {
				peer.rearm(timer, FAR);
			} else {
				peer.cancel(timer);
				peer.arm(timer, FAR + below(&seed, SEC));
			}
		}
		counter_add(self.operations, BATCH);
	}
	return NULL;
}

static void time_churn(const struct counter *operations, int threads)
{
	for (int i = 0; i < threads; i++)
		while (!counter_sum(&operations[i], 1))
			sleep_ns(MS);
	sleep_ns(500 * MS);

	int64_t before = counter_sum(operations, threads), wall = now_ns(), cpu = cpu_ns();

	sleep_ns(1500 * MS);

	double done = (double)(counter_sum(operations, threads) - before);

	wall = now_ns() - wall;
	cpu = cpu_ns() - cpu;
	report("wall_ns", (double)wall / done);
	report("cpu_ns", (double)cpu / done);
}

/* With @pending timers, each thread cancels a random one and arms another, or pushes it back. */
static void churn(int pending, int threads, bool rearm)
{
	require(pending >= threads, "there are fewer timers than threads");
	if (peer.run_for && threads > 1)
		return;

	struct churner *churners = allocate(threads, sizeof(*churners));
	struct counter *operations = allocate(threads, sizeof(*operations));
	int64_t each = pending / threads;

	make_timers(pending);
	for (int i = 0; i < threads; i++) {
		churners[i] = (struct churner){ .first = i * each,
						.count = each,
						.seed = i + 1,
						.rearm = rearm,
						.operations = &operations[i] };
		churners[i].thread = start_thread(churn_on_thread, &churners[i]);
	}
	time_churn(operations, threads);
	atomic_store_explicit(&churn_is_over, true, memory_order_relaxed);
	for (int i = 0; i < threads; i++)
		pthread_join(churners[i].thread, NULL);
	report("rss_mb", rss_bytes() / (1 << 20));
	free(operations);
	free(churners);
}

/* A million timers within 200 ms. Here, in submit() and in late() the first pass warms up. */
static void fire(void)
{
	const int64_t count = 1000000;
	uint64_t seed = 1;

	make_timers(2 * count);
	for (int pass = 0; pass < 2; pass++) {
		int64_t cpu = cpu_ns();

		for (int64_t i = 0; i < count; i++)
			peer.arm(timer_at(pass * count + i), below(&seed, 200 * MS));
		await_more(count);
		if (pass)
			report("cpu_ns", (double)(cpu_ns() - cpu) / (double)count);
	}
}

/* Two million empty tasks. */
static void submit(void)
{
	const int64_t count = 2000000;

	if (!peer.submit)
		return;
	make_timers(2 * count);
	for (int pass = 0; pass < 2; pass++) {
		int64_t wall = now_ns();

		for (int64_t i = 0; i < count; i++)
			peer.submit(timer_at(pass * count + i));
		await_more(count);
		if (pass)
			report("wall_ns", (double)(now_ns() - wall) / (double)count);
	}
}

/* Arms @size timers every 50 ms, @count times, each 1 to 100 ms away. */
static void bursts(int64_t first, int64_t count, int64_t size)
{
	int64_t start = now_ns(), i = first;
	uint64_t seed = 1;

	for (int64_t burst = 1; burst <= count; burst++) {
		for (; i < first + burst * size; i++) {
			int64_t delay = MS + below(&seed, 99000) * US;

			lateness[i] = -(now_ns() + delay);
			peer.arm(timer_at(i), delay);
		}
		idle(start + burst * 50 * MS - now_ns());
	}
	idle(50 * MS);
	await_more(count * size);
}

static int ascending(const void *left, const void *right)
{
	int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

	return (a > b) - (a < b);
}

/* 2,000 timers a second: how long after its deadline each one starts. */
static void late(void)
{
	enum {
		SAMPLES = 6000,
		WARM_UP = 100000,
		P50 = SAMPLES / 2,
		P99 = SAMPLES * 99 / 100
	};
	int early = 0;

	make_timers(SAMPLES + WARM_UP);
	lateness = allocate(SAMPLES + WARM_UP, sizeof(*lateness));
	bursts(SAMPLES, 10, WARM_UP / 10);

	int64_t wall = now_ns(), cpu = cpu_ns();

	bursts(0, 60, SAMPLES / 60);
	wall = now_ns() - wall;
	cpu = cpu_ns() - cpu;
	qsort(lateness, SAMPLES, sizeof(*lateness), ascending);
	while (early < SAMPLES && lateness[early] < 0)
		early++;
	report("p50_us", (double)lateness[P50] / US);
	report("p99_us", (double)lateness[P99] / US);
	report("early", early);
	report("cpu_pct", 100 * (double)cpu / (double)wall);
}

/* Two million pending timers, the caller's handles included. */
static void mem(void)
{
	const int count = 2000000;
	double before = rss_bytes();
	uint64_t seed = 1;

	make_timers(count);
	for (int i = 0; i < count; i++)
		peer.arm(timer_at(i), FAR + below(&seed, SEC));
	idle(300 * MS);
	report("bytes", (rss_bytes() - before) / count);
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";
	int workers = workers_wanted();

	callbacks_init(workers);
	peer.start(workers);
	if (!strcmp(name, "churn") && argc == 4)
		churn(positive_number(argv[2]), positive_number(argv[3]), false);
	else if (!strcmp(name, "rearm") && argc == 3)
		churn(positive_number(argv[2]), 1, true);
	else if (!strcmp(name, "fire"))
		fire();
	else if (!strcmp(name, "submit"))
		submit();
	else if (!strcmp(name, "late"))
		late();
	else if (!strcmp(name, "mem"))
		mem();
	else
		require(false, "usage: churn N T | rearm N | fire | submit | late | mem");
	idle(20 * MS);
	require(callbacks_total() == callbacks_expected, "too many callbacks ran");
	peer.stop();
	return 0;
}
