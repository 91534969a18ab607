/* SPDX-License-Identifier: MIT */
/* The kernel's clocks, and sums of times. */
#ifndef CHIME_SYS_CLOCK_H
#define CHIME_SYS_CLOCK_H

#include <chime.h>
#include <time.h>

#include "sys/base.h"

#pragma GCC visibility push(hidden)

/* Earlier than any deadline, since those are never negative. */
#define TIME_NONE INT64_C(-1)

/* The latest deadline that can come. */
#define TIME_LAST (CHIME_FOREVER - 1)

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

/* When a timeout that starts now runs out, on the monotonic clock. */
static inline int64_t limit_after(int64_t timeout)
{
	if (timeout <= 0)
		return 0;
	if (timeout == CHIME_FOREVER)
		return CHIME_FOREVER;
	return time_add(clock_read(CLOCK_MONOTONIC), timeout);
}

static inline bool limit_passed(int64_t limit)
{
	return limit == 0 || (limit != CHIME_FOREVER && clock_read(CLOCK_MONOTONIC) >= limit);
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

#pragma GCC visibility pop

#endif /* CHIME_SYS_CLOCK_H */
