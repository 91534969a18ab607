/* SPDX-License-Identifier: MIT */
#include "frame.h"

#include <semaphore.h>
#include <unistd.h>

#include "trace.h"

struct chime_pool *pool;
struct frame *top;
_Thread_local int this_thread = WORKER_THREAD;

static sem_t baton;

static void set_top(struct frame *frame)
{
	top = frame;
	model.awaited = top && top->kind == IN_WAIT && !top->is_outside ? top->task : NULL;
}

void frame_push(struct frame *frame)
{
	frame->below = top;
	frame->thread = this_thread;
	frame->tid = gettid();
	frame->depth = top ? top->depth + 1 : 1;
	frame->began = ++model.ticks;
	set_top(frame);
	trace_indent(1);
}

void frame_pop(void)
{
	set_top(top->below);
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

bool in_callback_within(const struct task *node)
{
	for_each_frame(frame)
		if (frame->thread == this_thread && frame->kind >= IN_TASK && frame->task &&
		    (frame->task == node || is_inside(frame->task, node)))
			return true;
	return false;
}

bool shutdown_in_progress(void)
{
	return frame_find(IN_SHUTDOWN) || frame_find(IN_DESTROY);
}

struct task *running_here(void)
{
	for_each_frame(frame)
		if (frame->thread == this_thread && frame->kind == IN_TASK)
			return frame->task;
	return NULL;
}

bool is_on_runner(const struct frame *frame)
{
	const int thread = frame->thread;

	if (model_has_worker())
		return thread == WORKER_THREAD;
	for (; frame; frame = frame->below)
		if (frame->thread == thread &&
		    (frame->kind == IN_CHIME_RUN || frame->kind == IN_ADVANCE))
			return true;
	return false;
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

bool may_free_work(void)
{
	for_each_task(task)
		if (is_live(task) && (task->suspended || outermost_gate(task)))
			return !worker_is_free();
	return true;
}

void baton_init(void)
{
	require_equal(sem_init(&baton, 0, 0), 0);
}

void baton_give(void)
{
	require_equal(sem_post(&baton), 0);
}

void baton_take(void)
{
	require_equal(sem_wait(&baton), 0);
}
