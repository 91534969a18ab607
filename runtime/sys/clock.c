/* SPDX-License-Identifier: MIT */
/* The cheap clock's slow path: taking a true reading, and checking the counter. See clock.h. */
#include "sys/clock.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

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

/* By syscall(), which takes no lock and is no cancellation point. */
static bool kernel_uses_counter(void)
{
	long fd = syscall(SYS_openat, AT_FDCWD, CHIME_CLOCK_SOURCE_FILE, O_RDONLY | O_CLOEXEC);
	char name[sizeof(COUNTER_NAME)];
	long length;

	if (fd < 0)
		return false;
	length = syscall(SYS_read, fd, name, sizeof(name));
	syscall(SYS_close, fd);
	return length == (long)strlen(COUNTER_NAME) && !memcmp(name, COUNTER_NAME, (size_t)length);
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

int64_t cheap_clock_renew(void)
{
	int64_t now = take_reading(&cheap_clock_last);

	return check_counter_if_due(now) ? take_reading(&cheap_clock_last) : now;
}
