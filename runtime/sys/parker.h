/* SPDX-License-Identifier: MIT */
/*
 * Where a thread sleeps until another wakes it or a deadline comes, on either back end. The sleeper
 * waits on its ring if it has one, on an alarm if the deadline is not on the monotonic clock, and
 * otherwise on the futex. In each case a waker changes the word, and calls parker_wake().
 */
#pragma once

#include "sys/clock.h"

/* ---- Alarms ---- */

/* Two descriptors to poll: one that any thread can signal, and one that is ready at a set time. */
struct alarm {
	int event; /* [fixed] an eventfd */
	int timer; /* [fixed] a timerfd */
};

int alarm_open(struct alarm *alarm, clockid_t clock);
void alarm_close(struct alarm *alarm);

void alarm_signal(struct alarm *alarm);

/* Takes the signals that were sent since the last call, and returns how many there were. */
uint64_t alarm_clear(struct alarm *alarm);

/* Sets the timer, which is then not readable until @deadline. Returns false if it cannot. */
bool alarm_set(struct alarm *alarm, int64_t deadline);

/* One new descriptor that is readable while either is, or a negative errno. */
int alarm_join(struct alarm *alarm);
void alarm_close_descriptor(int fd);

/* ---- Parkers ---- */

struct ring;

/* One for each sleeper that can have a deadline at one time. */
#define PARKER_ALARMS 2

/* [holder]: the sleeper that has set .is_taken. */
struct parker_alarm {
	_Atomic bool is_taken; /* [any] */
	bool is_open;	       /* [holder] sets it, for good */
	struct alarm alarm;    /* [fixed] once it is open */
};

/* What the parkers of one clock share, so that descriptors do not multiply with the sleepers. */
struct parker_alarms {
	struct parker_alarm all[PARKER_ALARMS];
};

/* A parker and its alarms outlive the sleepers, so a slow waker touches nothing that is gone. */
struct parker {
	_Atomic uint32_t word;	       /* [any] the futex; its values are the caller's business */
	_Atomic(struct alarm *) alarm; /* [any] reads; the sleeper sets it while it waits on one */
	struct parker_alarms *alarms;  /* [fixed] */
};

/*
 * Sleeps while the word is @seen, until @deadline on @clock or @until on the monotonic clock. It
 * may return for no reason. @ring is this thread's own, or NULL for the futex back end.
 */
void parker_wait(struct parker *parker, struct ring *ring, uint32_t seen, clockid_t clock,
		 int64_t deadline, int64_t until);

/* Call it after changing the word. */
void parker_wake(struct parker *parker);

void parker_alarms_close(struct parker_alarms *alarms);

/* ---- How much earlier than its deadline a sleeper asks to be woken: see runners/sleep.c ---- */

#define HEAD_START_STEP INT64_C(128)
/* In steps. So about one wake-up in 16 comes too soon, and costs a second sleep. */
#define HEAD_START_SETBACK 15
/* Longer delays come from a busy machine, and say nothing of the next wake-up. */
#define HEAD_START_MAX (50 * CHIME_US)

/* @delay is from the time that the sleeper asked for until it was awake. */
static inline int64_t head_start_after(int64_t head_start, int64_t delay)
{
	if (delay < head_start)
		return time_max(head_start - HEAD_START_SETBACK * HEAD_START_STEP, 0);
	return time_min(head_start + HEAD_START_STEP, HEAD_START_MAX);
}
