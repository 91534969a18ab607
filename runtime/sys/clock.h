/* SPDX-License-Identifier: MIT */
/*
 * Times and clocks. A time is in nanoseconds and is never negative, and sums stop at CHIME_FOREVER.
 * The time at which a wait gives up, its @until, is on the monotonic clock.
 */
#pragma once

#include <chime.h>
#include <time.h>

#include "sys/base.h"

/* Earlier than any deadline, since those are never negative. */
#define TIME_NONE INT64_C(-1)

/* The latest deadline that can come. */
#define TIME_LAST (CHIME_FOREVER - 1)

/* The coarse clock is behind by a tick, or by a few if the CPU that keeps the time has stalled. */
#define COARSE_CLOCK_LAG (100 * CHIME_MS)

static inline int64_t clock_read(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * CHIME_SEC + now.tv_nsec;
}

static inline int64_t time_min(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static inline int64_t time_max(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

/* CHIME_FOREVER never comes, even on a manual clock that has been advanced that far. */
static inline bool time_has_come(int64_t time, int64_t now)
{
	return time <= now && time != CHIME_FOREVER;
}

/* Stops at CHIME_FOREVER. @time is not negative. */
static inline int64_t time_add(int64_t time, int64_t duration)
{
	int64_t sum;

	return __builtin_add_overflow(time, duration, &sum) ? CHIME_FOREVER : sum;
}

/* The @until of a timeout that starts now. */
static inline int64_t until_after(int64_t timeout)
{
	if (timeout <= 0)
		return 0;
	if (timeout == CHIME_FOREVER)
		return CHIME_FOREVER;
	return time_add(clock_read(CLOCK_MONOTONIC), timeout);
}

static inline bool until_passed(int64_t until)
{
	return until == 0 || (until != CHIME_FOREVER && clock_read(CLOCK_MONOTONIC) >= until);
}

/* What clock @to will show when @from shows @time, if neither jumps. Never too early. */
static inline int64_t time_convert(int64_t time, clockid_t from, clockid_t to)
{
	int64_t left;

	if (from == to || time == CHIME_FOREVER)
		return time;
	left = time_max(time - clock_read(from), 0);
	return time_add(clock_read(to), left);
}

static inline struct timespec to_timespec(int64_t time)
{
	return (struct timespec){ .tv_sec = time / CHIME_SEC, .tv_nsec = time % CHIME_SEC };
}

/* ---- The cheap clock ---- */

/*
 * Bounds on the monotonic clock, for less than a reading costs. Each thread keeps its last true
 * reading, and reuses it while the processor's counter says that it is recent.
 */

/* How long a reading is used for, by the counter. */
#define CHEAP_CLOCK_WINDOW (32 * CHIME_US)

/*
 * The most that the clock can move within one window. Steering can make a window 1.6 times as long
 * as it was measured. The rest allows for a counter that is read ahead of earlier instructions.
 */
#define CHEAP_CLOCK_ERROR (100 * CHIME_US)

struct clock_reading {
	uint64_t window;  /* in ticks; zero while the counter is not trusted */
	uint64_t counter; /* these two were read just before .time */
	int64_t coarse;
	int64_t time;
	uint64_t used; /* how many ticks after .counter it was last used */
};

extern THREAD_LOCAL struct clock_reading cheap_clock_last;

/* Tests put a counter of their own in its place. */
static inline uint64_t counter_read(void)
{
	uint64_t ticks = 0;

#if defined(CHIME_COUNTER)
	ticks = CHIME_COUNTER;
#elif defined(__x86_64__)
	ticks = __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
#endif
	return ticks;
}

/* Reads and keeps the time. It checks the counter's rate, and once a second the clock source. */
int64_t cheap_clock_renew(void);

/* A time that has passed. A thread's results never go backward. */
static inline int64_t cheap_clock_at_least(void)
{
	struct clock_reading *last = &cheap_clock_last;
	uint64_t ticks;

	if (unlikely(!last->window))
		return cheap_clock_renew();
	ticks = counter_read() - last->counter;
	/* A counter can stop or restart. The coarse clock then ticks on, and ends the window. */
	if (unlikely(ticks <= last->used || ticks >= last->window ||
		     clock_read(CLOCK_MONOTONIC_COARSE) != last->coarse))
		return cheap_clock_renew();
	last->used = ticks;
	return last->time;
}

/* A time that has not passed. A thread's results never go backward. */
static inline int64_t cheap_clock_at_most(void)
{
	return cheap_clock_at_least() + CHEAP_CLOCK_ERROR;
}
