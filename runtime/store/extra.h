/* SPDX-License-Identifier: MIT */
/* What only some tasks need: a period, slack, jitter and a history of runs. */
#ifndef CHIME_STORE_EXTRA_H
#define CHIME_STORE_EXTRA_H

#include "sys/clock.h"

#pragma GCC visibility push(hidden)

/*
 * [any] reads, even through a stale id, and then confirms the slot's state. The task's maker writes
 * the settings, and whoever runs it the history.
 */
struct extra {
	union {
		word_pair pair; /* so that a new period cannot reach the slot's next task */
		struct {
			_Atomic int64_t period;
			_Atomic uint32_t generation;
			_Atomic uint32_t flags; /* enum chime_task_flag */
		};
	};
	_Atomic int64_t slack; /* negated where the clock ignores it */
	union {
		_Atomic int64_t jitter;
		_Atomic int64_t queued_at; /* with CHIME_MEASURE, for a task with no other extras */
	};
	_Atomic uint32_t seed;
	_Atomic int32_t result;
	_Atomic uint64_t runs;
};

/* The release and acquire keep a reader's second look at the state behind its reads here. */
#define extra_get(extra, field) atomic_load_explicit(&(extra)->field, memory_order_acquire)
#define extra_set(extra, field, value)                                                             \
	atomic_store_explicit(&(extra)->field, value, memory_order_release)

static inline bool extra_repeats(struct extra *extra)
{
	return extra_get(extra, period) || extra_get(extra, flags) & CHIME_REUSABLE;
}

void extra_init(struct extra *extra, const struct chime_task *task, uint32_t generation,
		uint32_t seed);

/* For any thread. Fails if the period has just changed, or the extras are not that generation's. */
bool extra_change_period(struct extra *extra, uint32_t generation, int64_t period);

/* @deadline after jitter and slack. Always the same for one task, so it need not be stored. */
int64_t extra_due(struct extra *extra, int64_t deadline);

#pragma GCC visibility pop

#endif /* CHIME_STORE_EXTRA_H */
