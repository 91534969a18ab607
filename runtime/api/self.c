/* SPDX-License-Identifier: MIT */
/* What a task can ask about itself. */
#include "core/await.h"
#include "core/frame.h"

static bool should_stop(struct chime_pool *pool, uint64_t state)
{
	return state & SLOT_STOP || pool_mode(pool) & MODE_STOP;
}

chime_id chime_self(void)
{
	struct frame *frame = frame_of_run();

	return frame ? frame->id : 0;
}

bool chime_stop_requested(void)
{
	struct frame *frame = frame_of_run();

	return frame && should_stop(frame->pool, atomic_load(&frame->slot->state));
}

int chime_sleep(int64_t duration)
{
	struct frame *frame = frame_of_run();
	int64_t limit = limit_after(duration);
	_Atomic uint32_t never = 0;

	if (frame)
		return await_task(frame->pool, frame->slot, frame->id, should_stop, limit)
			       ? -ECANCELED
			       : 0;
	while (!limit_passed(limit))
		futex_wait(&never, 0, limit);
	return 0;
}
