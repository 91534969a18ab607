/* SPDX-License-Identifier: MIT */
#include "tasks/stop.h"

static void unlist(struct stop_hook *hook)
{
	if (!hook->link)
		return;
	*hook->link = hook->next;
	if (hook->next)
		hook->next->link = hook->link;
	hook->link = NULL;
}

void stop_hook_remove(struct run_context *context)
{
	struct chime_pool *pool = context->callback.pool;

	if (!context->callback.is_hooked || pool_is_inherited(pool))
		return;
	pthread_mutex_lock(&pool->stop_hooks.lock);
	unlist(&context->hook);
	pthread_mutex_unlock(&pool->stop_hooks.lock);
	in_flight_await(&context->hook.callers);
	context->callback.is_hooked = false;
}

void stop_hook_set(struct run_context *context, void (*stop)(void *arg), void *arg)
{
	struct stop_hooks *hooks = &context->callback.pool->stop_hooks;
	struct stop_hook *hook = &context->hook;

	stop_hook_remove(context);
	context->callback.is_hooked = true;
	pthread_mutex_lock(&hooks->lock);
	*hook = (struct stop_hook){ hooks->first, &hooks->first, stop, .arg = arg };
	if (hook->next)
		hook->next->link = &hook->next;
	hooks->first = hook;
	pthread_mutex_unlock(&hooks->lock);
	/* Pairs with task_request_stop(): it sees the mark, or our caller sees the request. */
	task_mark_held(context->callback.slot, TASK_HOOKED);
}

static const struct callback *run_of(struct stop_hook *hook)
{
	return &((struct run_context *)(void *)((char *)hook - offsetof(struct run_context, hook)))
			->callback;
}

/* If the hook is another thread's, its run cannot end until this returns. */
static void call(struct chime_pool *pool, struct stop_hook *hook, bool is_foreign)
{
	struct callback callback = { .pool = pool,
				     .holds_up = is_foreign ? run_of(hook) : NULL,
				     .kind = IN_HOOK };

	racy_point();
	callback_begin(&callback, (uintptr_t)hook->stop);
	hook->stop(hook->arg);
	callback_end(&callback);
	if (is_foreign)
		in_flight_leave(&hook->callers);
}

/* A run outlasts a call on its own thread, which it therefore never waits for. */
static bool call_one(struct chime_pool *pool,
		     bool (*is_chosen)(const struct callback *run, void *arg), void *arg)
{
	struct stop_hook *hook;
	bool is_foreign = false;

	pthread_mutex_lock(&pool->stop_hooks.lock);
	for (hook = pool->stop_hooks.first; hook && !is_chosen(run_of(hook), arg);)
		hook = hook->next;
	if (hook) {
		unlist(hook);
		is_foreign = !callback_of_task(pool, run_of(hook)->id);
	}
	if (is_foreign)
		in_flight_enter(&hook->callers);
	pthread_mutex_unlock(&pool->stop_hooks.lock);
	if (hook)
		call(pool, hook, is_foreign);
	return hook;
}

void stop_hook_call_if(struct chime_pool *pool,
		       bool (*is_chosen)(const struct callback *run, void *arg), void *arg)
{
	while (call_one(pool, is_chosen, arg) && !pool_is_inherited(pool))
		;
}

static bool has_id(const struct callback *run, void *id)
{
	return !*(chime_id *)id || run->id == *(chime_id *)id;
}

void stop_hook_call(struct chime_pool *pool, chime_id id)
{
	if (id)
		call_one(pool, has_id, &id);
	else
		stop_hook_call_if(pool, has_id, &id);
}
