/* SPDX-License-Identifier: MIT */
/* The cheap clock's slow path: taking a true reading, and checking the counter. See clock.h. */
#include "sys/clock.h"

#include <string.h>

#include "sys/proc_files.h"

#ifndef CHIME_CLOCK_SOURCE_FILE
#define CHIME_CLOCK_SOURCE_FILE "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#endif

#ifdef __aarch64__
#define COUNTER_NAME "arch_sys_counter\n"
#else
#define COUNTER_NAME "tsc\n"
#endif

#define CHECK_INTERVAL CHIME_SEC

THREAD_LOCAL struct clock_reading cheap_clock_last;

/* [any] reads; whoever moves .next_check writes */
static struct {
	alignas(CACHE_LINE) _Atomic uint64_t window; /* as in struct clock_reading */
	_Atomic int64_t next_check;
} trust;

static bool kernel_uses_counter(void)
{
	char name[sizeof(COUNTER_NAME) + 1];

	read_start_of(CHIME_CLOCK_SOURCE_FILE, name, sizeof(name));
	return !strcmp(name, COUNTER_NAME);
}

/* The ticks are counted inside the interval that is timed, so preemption only makes too few. */
static uint64_t count_one_window(void)
{
	int64_t start = clock_read(CLOCK_MONOTONIC), elapsed;
	uint64_t first = counter_read(), ticks;

	do {
		ticks = counter_read() - first;
		elapsed = clock_read(CLOCK_MONOTONIC) - start;
	} while (elapsed < CHEAP_CLOCK_WINDOW);
	return (uint64_t)((double)ticks * CHEAP_CLOCK_WINDOW / (double)elapsed);
}

/* A counter that jumps during one count makes too many, so the lesser of two is taken. */
static uint64_t measure_window(void)
{
	uint64_t one = count_one_window(), other = count_one_window();

	return one < other ? one : other;
}

/* Returns whether it checked, which takes some time. */
static bool check_counter_if_due(int64_t now)
{
	int64_t due = atomic_load_explicit(&trust.next_check, memory_order_relaxed);

	if (likely(now < due) ||
	    !atomic_compare_exchange_strong(&trust.next_check, &due, now + CHECK_INTERVAL))
		return false;
	if (!kernel_uses_counter())
		atomic_store(&trust.window, 0);
	else if (!atomic_load(&trust.window))
		atomic_store(&trust.window, measure_window());
	return true;
}

static int64_t take_reading(struct clock_reading *reading)
{
	reading->window = atomic_load_explicit(&trust.window, memory_order_relaxed);
	if (reading->window) {
		reading->coarse = clock_read(CLOCK_MONOTONIC_COARSE);
		reading->counter = counter_read();
		reading->used = 0;
	}
	reading->time = clock_read(CLOCK_MONOTONIC);
	return reading->time;
}

/* Whether the clock has moved by more than steering explains: twice the ticks, and a window. */
static bool has_lagged(const struct clock_reading *from, uint64_t counter, int64_t now)
{
	return (word_pair)(uint64_t)(now - from->time) * from->window >
	       (2 * (word_pair)(counter - from->counter) + from->window) * CHEAP_CLOCK_WINDOW;
}

/*
 * A counter that has slowed down, as after a move to another machine, stretches the window past
 * CHEAP_CLOCK_ERROR. Returns whether it measured the window again, which takes some time.
 */
static bool check_rate(struct clock_reading *before, const struct clock_reading *after)
{
	/* Read again, in case this thread was only preempted between the counter and the clock. */
	if (likely(!has_lagged(before, after->counter, after->time)) ||
	    before->window != after->window || !has_lagged(before, counter_read(), after->time))
		return false;
	atomic_compare_exchange_strong(&trust.window, &before->window, measure_window());
	return true;
}

int64_t cheap_clock_renew(void)
{
	struct clock_reading before = cheap_clock_last, *last = &cheap_clock_last;
	int64_t now = take_reading(last);
	bool took_time = check_rate(&before, last);

	return check_counter_if_due(now) || took_time ? take_reading(last) : now;
}
