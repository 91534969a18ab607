/* SPDX-License-Identifier: MIT */
/*
 * The kernel takes microseconds to wake a thread, and never less than some floor. So a sleeper asks
 * to be woken that much before its deadline. It learns the floor from its own wake-ups: the head
 * start creeps up while they come in time or late, and falls back after one that came too soon.
 */
#ifndef CHIME_CORE_HEAD_START_H
#define CHIME_CORE_HEAD_START_H

#include "sys/clock.h"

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

#endif /* CHIME_CORE_HEAD_START_H */
