/* SPDX-License-Identifier: MIT */
/*
 * A simulated processor's counter, and the kernel's clocks and clock source file. Time passes only
 * when a test says so, and by a few nanoseconds in each reading of the clock. For one thread at a
 * time.
 */
#ifndef FAKE_COUNTER_H
#define FAKE_COUNTER_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __aarch64__
#define COUNTER_SOURCE "arch_sys_counter"
#else
#define COUNTER_SOURCE "tsc"
#endif

/* Of the coarse clock, in nanoseconds: the longest that a kernel can have. */
#define KERNEL_TICK 10000000

struct machine {
	int64_t time;	     /* CLOCK_MONOTONIC */
	int64_t speed;	     /* of that clock, in thousandths of the true rate */
	uint64_t counter;    /* the tests may set it */
	uint64_t ticks_a_us; /* zero stops the counter */
	int64_t clock_reads; /* of CLOCK_MONOTONIC */
	int64_t fault_at;    /* the one of those that calls .fault first */
	void (*fault)(void); /* optional */
	char clock_source_file[32];
};

extern struct machine machine;

/* With a sound counter that the kernel trusts. Until then the clocks are the real ones. */
void machine_boot(void);

/* Lets @duration of true time pass. */
void machine_run(int64_t duration);

/* Writes the clock source file; NULL removes it. */
void machine_set_clock_source(const char *text);

uint64_t machine_read_counter(void);

#endif
