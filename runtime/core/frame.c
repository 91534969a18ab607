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
