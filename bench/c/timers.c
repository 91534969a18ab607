/* SPDX-License-Identifier: MIT */
/*
 * The workloads of timers, and `submit`. jvm/Workloads.java, go/main.go and tokio/src/main.rs
 * mirror them: change all four together.
 */
#include <stdlib.h>

#include "workloads.h"

#define BATCH 256
#define TIMED_OPERATIONS 50000 /* a thread */

/* The main thread sets these before another can need them. */
static char *timers;
static int64_t *lateness; /* `late` only: minus a timer's deadline, until it fires */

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

void arm_far(int64_t count)
{
	uint64_t seed = 1;

	make_timers(count);
	for (int64_t i = 0; i < count; i++)
		peer.arm(timer_at(i), FAR + below(&seed, SEC));
}

/* All is fixed before the thread starts. */
struct churner {
	pthread_t thread;
	char *timers;
	int64_t count;
	uint64_t seed;
	bool rearm;
	struct counter *operations;
	int64_t *durations;
};

static atomic_bool churn_is_over;

static inline void churn_once(const struct churner *self, uint64_t *seed)
{
	void *timer = self->timers + below(seed, self->count) * peer.timer_size;

	if (self->rearm) {
		peer.rearm(timer, FAR);
	} else {
		peer.cancel(timer);
		peer.arm(timer, FAR + below(seed, SEC));
	}
}

/* The tail has a pass of its own, so that the mean pays for no reading of the clock. */
static void *churn_on_thread(void *arg)
{
	const struct churner self = *(struct churner *)arg;
	uint64_t seed = self.seed;

	for (int64_t i = 0; i < self.count; i++)
		peer.arm(self.timers + i * peer.timer_size,
			 FAR + (self.rearm ? 0 : below(&seed, SEC)));
	while (!atomic_load_explicit(&churn_is_over, memory_order_relaxed)) {
		for (int i = 0; i < BATCH; i++)
			churn_once(&self, &seed);
		counter_add(self.operations, BATCH);
	}
	for (int i = 0; i < TIMED_OPERATIONS; i++) {
		int64_t began = now_ns();

		churn_once(&self, &seed);
		self.durations[i] = now_ns() - began;
	}
	return NULL;
}

static void time_churn(const struct counter *operations, int threads)
{
	for (int i = 0; i < threads; i++)
		while (!counter_sum(&operations[i], 1))
			sleep_ns(MS);
	sleep_ns(100 * MS);

	int64_t before = counter_sum(operations, threads), wall = now_ns(), cpu = cpu_ns();

	sleep_ns(300 * MS);

	double done = (double)(counter_sum(operations, threads) - before);

	wall = now_ns() - wall;
	cpu = cpu_ns() - cpu;
	report("wall_ns", (double)wall / done);
	report("cpu_ns", (double)cpu / done);
}

/* With @pending timers, each thread cancels a random one and arms another, or pushes it back. */
void churn(int pending, int threads, bool rearm)
{
	require(pending >= threads, "there are fewer timers than threads");
	if (!peer.cancel || (rearm && !peer.rearm) || (peer.run_for && threads > 1))
		return;

	struct churner *churners = allocate(threads, sizeof(*churners));
	struct counter *operations = allocate(threads, sizeof(*operations));
	int64_t each = pending / threads, timed = (int64_t)threads * TIMED_OPERATIONS;
	int64_t *durations = allocate(timed, sizeof(*durations));

	make_timers(pending);
	for (int i = 0; i < threads; i++) {
		churners[i] = (struct churner){ .timers = timer_at(i * each),
						.count = each,
						.seed = i + 1,
						.rearm = rearm,
						.operations = &operations[i],
						.durations = &durations[i * TIMED_OPERATIONS] };
		churners[i].thread = start_thread(churn_on_thread, &churners[i]);
	}
	time_churn(operations, threads);
	atomic_store_explicit(&churn_is_over, true, memory_order_relaxed);
	for (int i = 0; i < threads; i++)
		pthread_join(churners[i].thread, NULL);
	report("p999_ns", quantile_of(durations, timed, 999));
	report("rss_mb", rss_bytes() / (1 << 20));
	free(durations);
	free(operations);
	free(churners);
}

static void arm_within_near(void *timer, uint64_t *seed, bool same_delay)
{
	if (same_delay && peer.arm_near)
		peer.arm_near(timer);
	else
		peer.arm(timer, same_delay ? NEAR : below(seed, NEAR));
}

/* Half a million timers run. Here, in submit() and in late() the first pass warms up. */
static void expire(bool same_delay)
{
	const int64_t count = 500000;
	uint64_t seed = 1;

	make_timers(2 * count);
	for (int pass = 0; pass < 2; pass++) {
		int64_t cpu = cpu_ns();

		for (int64_t i = 0; i < count; i++)
			arm_within_near(timer_at(pass * count + i), &seed, same_delay);
		await_more(count);
		if (pass)
			report("cpu_ns", (double)(cpu_ns() - cpu) / (double)count);
	}
}

void fire(void)
{
	expire(false);
}

void one_delay(void)
{
	expire(true);
}

/* A million empty tasks. */
void submit(void)
{
	const int64_t count = 1000000;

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

/* 2,000 timers a second: how far from its deadline each starts. Early is no better than late. */
void late(void)
{
	enum {
		SAMPLES = 2000,
		WARM_UP = 60000
	};
	int early = 0;

	make_timers(SAMPLES + WARM_UP);
	lateness = allocate(SAMPLES + WARM_UP, sizeof(*lateness));
	bursts(SAMPLES, 6, WARM_UP / 6);

	int64_t wall = now_ns(), cpu = cpu_ns();

	bursts(0, 20, SAMPLES / 20);
	wall = now_ns() - wall;
	cpu = cpu_ns() - cpu;
	for (int i = 0; i < SAMPLES; i++) {
		early += lateness[i] < 0;
		lateness[i] = llabs(lateness[i]);
	}
	report("p50_us", quantile_of(lateness, SAMPLES, 500) / US);
	report("p99_us", quantile_of(lateness, SAMPLES, 990) / US);
	report("early", early);
	report("cpu_pct", 100 * (double)cpu / (double)wall);
}

/* Two million pending timers, the caller's handles included. */
void mem(void)
{
	const int count = 2000000;
	double before = rss_bytes();

	arm_far(count);
	idle(300 * MS);
	report("bytes", (rss_bytes() - before) / count);
}
