/* SPDX-License-Identifier: MIT */
#include "fake_counter.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "support/support.h"

#define COST_OF_A_READING 40

struct machine machine;

static int clock_source_fd;

void machine_boot(void)
{
	machine = (struct machine){
		.time = HOUR, .speed = 1000, .counter = UINT64_C(1) << 44, .ticks_a_us = 3000
	};
	clock_source_fd = memfd_create("current_clocksource", MFD_CLOEXEC);
	ASSERT_THAT(clock_source_fd, >=, 0);
	machine_set_clock_source(COUNTER_SOURCE "\n");
}

void machine_run(int64_t duration)
{
	machine.time += duration * machine.speed / 1000;
	machine.counter += (uint64_t)duration * machine.ticks_a_us / CHIME_US;
}

void machine_set_clock_source(const char *text)
{
	snprintf(machine.clock_source_file, sizeof(machine.clock_source_file), "/proc/self/fd/%d",
		 text ? clock_source_fd : -1);
	ASSERT_EQ(ftruncate(clock_source_fd, 0), 0);
	if (text)
		ASSERT_EQ(pwrite(clock_source_fd, text, strlen(text), 0), strlen(text));
}

uint64_t machine_read_counter(void)
{
	return machine.counter;
}

int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	int64_t time;

	if (!machine.speed)
		return __real_clock_gettime(clock, now);
	if (clock == CLOCK_MONOTONIC_COARSE) {
		time = machine.time - machine.time % KERNEL_TICK;
	} else {
		if (++machine.clock_reads == machine.fault_at)
			machine.fault();
		machine_run(COST_OF_A_READING);
		time = machine.time;
	}
	*now = (struct timespec){ .tv_sec = time / CHIME_SEC, .tv_nsec = time % CHIME_SEC };
	return 0;
}
