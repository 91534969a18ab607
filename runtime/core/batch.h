/* SPDX-License-Identifier: MIT */
/*
 * The fast way through a backlog of short queued tasks. A worker notes the next few while it holds
 * the shard's lock, and then claims each by its state word alone. They stay in the queue meanwhile,
 * where any other worker can take them, so a task that gets stuck holds none of them up.
 *
 * A task that submits a single successor leaves no backlog. Its worker claims that without the
 * lock.
 */
#ifndef CHIME_CORE_BATCH_H
#define CHIME_CORE_BATCH_H

#include "core/runner.h"

#pragma GCC visibility push(hidden)

/* With the lock, after each visit to a shard. Notes tasks only after a queued one was @claimed. */
void batch_plan(struct runner *runner, const struct choice *choice, bool claimed);

/* After that task has run. */
static inline bool batch_is_ready(struct runner *runner, struct shard *shard)
{
	return runner->batch->count ||
	       (shard_is_mine(shard) && !store_is_fifo(&runner->pool->store) &&
		queue_has_lone_arrival(shard, atomic_load(&shard->arrivals)));
}

/* If it is. Stops as soon as anything else has a claim on the worker. */
void batch_run(struct runner *runner, struct shard *shard);

/* Gives back the memory of past backlogs, if it is time to or the worker is @leaving. */
void batch_trim(struct runner *runner, bool leaving);

#pragma GCC visibility pop

#endif /* CHIME_CORE_BATCH_H */
