/* SPDX-License-Identifier: MIT */
/* A runner's request for a task of one shard, and the answer. */
#ifndef CHIME_STORE_CLAIM_H
#define CHIME_STORE_CLAIM_H

#include "store/task.h"

#pragma GCC visibility push(hidden)

struct deferred;

struct claim {
	int64_t now;
	/* A later deadline, or number of arrival, is not due, or another shard's comes first. */
	int64_t limit;
	bool keeps_order;
	/* For chime_run(), which leaves the timers that are newer than the call; otherwise NULL. */
	struct deferred *deferred;

	struct slot *slot; /* the caller's to run, once a claim has returned true */
	uint64_t state;	   /* its new state */
	int64_t due;	   /* if it is a timer */
	bool queue_first;  /* why it returned false: the timer must not pass an older queued task */
};

#pragma GCC visibility pop

#endif /* CHIME_STORE_CLAIM_H */
