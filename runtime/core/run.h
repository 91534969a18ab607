/* SPDX-License-Identifier: MIT */
/* One run of a task, with its hooks, and what follows it: the next run, or the end. */
#ifndef CHIME_CORE_RUN_H
#define CHIME_CORE_RUN_H

#include "core/frame.h"
#include "core/runner.h"
#include "sys/probe.h"

#pragma GCC visibility push(hidden)

struct run {
	struct chime_pool *pool;
	struct runner *runner; /* to release afterwards, and sure to look for work then; or NULL */
	struct held *held;
	int result;
	bool retries;
};

/* @lateness is -1 for a queued task. */
ALWAYS_INLINE void run_call(struct run *run, struct slot *slot, chime_id id, int64_t lateness)
{
	struct chime_pool *pool = run->pool;
	const struct chime_config *config = &pool->config;
	struct frame frame = { .pool = pool, .slot = slot, .id = id };

	frame_push(&frame);
	if (unlikely(config->before_run))
		config->before_run(config->context, id, slot->arg);
	PROBE4(run, pool, id, slot->run, lateness);
	frame.in_run = true;
	run->result = slot->run(slot->arg);
	frame.in_run = false;
	PROBE4(run_end, pool, id, slot->run, run->result);
	if (unlikely(config->after_run))
		config->after_run(config->context, id, slot->arg, run->result);
	run->retries = frame.retries;
	frame_pop(&frame);
}

/* Arms the task again, or ends it. */
void run_finish(struct run *run);

static inline void run_task(struct chime_pool *pool, struct runner *runner, struct held *held,
			    int64_t lateness)
{
	struct run run = { .pool = pool, .runner = runner, .held = held };

	run_call(&run, held->slot, held->id, lateness);
	if (!pool_is_inherited(pool))
		run_finish(&run);
}

#pragma GCC visibility pop

#endif /* CHIME_CORE_RUN_H */
