/* SPDX-License-Identifier: MIT */
#include "core/frame.h"

THREAD_LOCAL struct frame *frame_innermost;

struct frame *frame_of_task(struct chime_pool *pool, chime_id id)
{
	struct frame *frame = frame_innermost;

	while (frame && (frame->pool != pool || frame->id != id))
		frame = frame->outer;
	return frame;
}

struct frame *frame_of_pool(struct chime_pool *pool)
{
	struct frame *frame = frame_innermost;

	while (frame && frame->pool != pool)
		frame = frame->outer;
	return frame;
}

struct frame *frame_of_run(void)
{
	struct frame *frame = frame_innermost;

	while (frame && !frame->in_run)
		frame = frame->outer;
	return frame;
}

bool frame_is_worker_of(struct chime_pool *pool)
{
	struct frame *frame = frame_of_task(pool, 0);

	while (frame && frame->outer)
		frame = frame->outer;
	return frame && frame->is_worker && frame->pool == pool;
}

bool frame_holds_a_place(struct chime_pool *pool)
{
	for (struct frame *frame = frame_innermost; frame; frame = frame->outer) {
		uint64_t state = frame->slot ? atomic_load(&frame->slot->state) : 0;

		if (frame->pool == pool && stage_of(state) == STAGE_PREPARING &&
		    state & SLOT_QUEUED)
			return true;
	}
	return false;
}
