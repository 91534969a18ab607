/* SPDX-License-Identifier: MIT */
#include "frame.h"

#include <semaphore.h>

#include "trace.h"

struct chime_pool *pool;
struct frame *top;
_Thread_local int this_thread = WORKER_THREAD;

static sem_t turn;

void frame_push(struct frame *frame)
{
	frame->below = top;
	frame->thread = this_thread;
	frame->depth = top ? top->depth + 1 : 1;
	frame->began = ++model.ticks;
	top = frame;
	trace_indent(1);
}

void frame_pop(void)
{
	top = top->below;
	trace_indent(-1);
}

struct frame *frame_find(enum frame_kind kind)
{
	for_each_frame(frame)
		if (frame->kind == kind)
			return frame;
	return NULL;
}

bool in_callback(const struct task *task)
{
	for_each_frame(frame)
		if (frame->thread == this_thread && frame->kind >= IN_TASK &&
		    (!task || frame->task == task))
			return true;
	return false;
}

struct task *running_here(void)
{
	for_each_frame(frame)
		if (frame->thread == this_thread && frame->kind == IN_TASK)
			return frame->task;
	return NULL;
}

bool worker_is_free(void)
{
	for_each_frame(frame)
		if (frame->thread == WORKER_THREAD)
			return false;
	return model_has_worker();
}

/* An outermost call is the last before the worker gets its turn. */
bool may_wake_worker(void)
{
	return !top || !worker_is_free();
}

void turn_init(void)
{
	require_equal(sem_init(&turn, 0, 0), 0);
}

void turn_give(void)
{
	require_equal(sem_post(&turn), 0);
}

void turn_take(void)
{
	require_equal(sem_wait(&turn), 0);
}
