/* SPDX-License-Identifier: MIT */
#include "tasks/done_on.h"

#include "tasks/submit.h"

/* A closed mailbox whose calls this thread is making. On its stack. */
struct caller {
	struct caller *outer;
	struct mailbox *mailbox;
	unsigned int fork_depth;
};

static THREAD_LOCAL struct caller *innermost_caller;

static struct mailbox *mailbox_of(struct chime_pool *pool)
{
	struct mailbox *mailbox = atomic_load(&pool->store.mailbox), *made;

	if (likely(mailbox))
		return mailbox;
	made = mailbox_make(pool);
	if (!made || atomic_compare_exchange_strong(&pool->store.mailbox, &mailbox, made))
		return made;
	mailbox_put(made);
	return mailbox;
}

/* The reference counts the call in, with the same handshakes as submit_count_in(). */
int done_on_reserve(struct chime_pool *target, struct completion **completion)
{
	struct mailbox *mailbox;
	int err = 0;

	if (pool_mode(target) & MODE_SHUT)
		return -ESHUTDOWN;
	mailbox = mailbox_of(target);
	*completion = mailbox ? mailbox_reserve(mailbox) : NULL;
	if (!*completion)
		return -ENOMEM;
	racy_point();
	if (pool_mode(target) & MODE_SHUT)
		err = -ESHUTDOWN;
	else if (submit_needs_worker(target))
		err = submit_start_worker(target);
	if (err) {
		done_on_release(*completion);
		*completion = NULL;
	}
	return err;
}

void done_on_release(struct completion *completion)
{
	struct mailbox *mailbox = completion->mailbox;

	/* Pairs with done_on_await_in_flight(): it waits for us, or we find the mailbox closed. */
	in_flight_enter(&mailbox->in_flight);
	racy_point();
	if (mailbox_is_closed(mailbox)) {
		in_flight_leave(&mailbox->in_flight);
		mailbox_discard(completion);
		return;
	}
	mailbox_discard(completion);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the pool's reference outlasts .in_flight */
	terminate_note_leaving(mailbox->pool);
	in_flight_leave(&mailbox->in_flight);
}

/* Whoever drops the last hold makes the call. */
static bool drop_hold(struct completion *completion)
{
	sanitizer_release(&completion->holds);
	if (atomic_load(&completion->holds) != 1 && atomic_fetch_sub(&completion->holds, 1) != 1)
		return false;
	sanitizer_acquire(&completion->holds);
	return true;
}

/* And then those of the groups that waited only for it. */
static void call(struct completion *completion)
{
	while (completion && drop_hold(completion)) {
		struct completion *group = completion->group;
		struct outcome outcome = completion->outcome;

		if (completion->done)
			completion->done(completion->arg, completion->id, outcome.end,
					 outcome.result);
		mailbox_discard(completion);
		completion = group;
	}
}

static bool is_caller(struct mailbox *mailbox)
{
	struct caller *caller = innermost_caller;

	while (caller && caller->mailbox != mailbox)
		caller = caller->outer;
	return caller;
}

/* Those that were handed over to @pool before it closed its mailbox. */
static void make_last_calls(struct chime_pool *pool, struct mailbox *mailbox)
{
	struct completion *completion;

	while (!pool_is_inherited(pool) && (completion = mailbox_take(mailbox, false)))
		done_on_call(pool, completion);
}

/* A call that forks and returns in the child is the last there. */
static void make_late_calls(struct caller *caller, bool ends)
{
	struct completion *completion;

	while (caller->fork_depth == fork_depth &&
	       (completion = mailbox_take_late(caller->mailbox, ends))) {
		struct callback callback = { .pool = completion->source, .kind = IN_DONE };

		callback_push(&callback);
		call(completion);
		callback_pop(&callback);
		in_flight_leave(&callback.pool->in_flight);
	}
}

/* For the mailbox's caller. If it has just @closed a pool, that pool's own calls come first. */
static void act_as_caller(struct mailbox *mailbox, struct chime_pool *closed)
{
	struct caller caller = { innermost_caller, mailbox, fork_depth };

	atomic_fetch_add(&mailbox->references, 1);
	innermost_caller = &caller;
	if (closed)
		make_last_calls(closed, mailbox);
	make_late_calls(&caller, true);
	innermost_caller = caller.outer;
	mailbox_put(mailbox);
}

void done_on_precede(struct completion *member, struct completion *group)
{
	member->group = group;
	atomic_fetch_add(&group->holds, 1);
}

void done_on_hand_over(struct completion *completion, void *arg, chime_id id,
		       struct outcome outcome)
{
	struct mailbox *mailbox = completion->mailbox;

	completion->arg = arg;
	completion->id = id;
	completion->outcome = outcome;
	/* Pairs with done_on_await_in_flight(): it waits for us, or we find the mailbox closed. */
	in_flight_enter(&mailbox->in_flight);
	if (mailbox_push(completion)) {
		racy_point();
		wake_for_queued(mailbox->pool);
		in_flight_leave(&mailbox->in_flight);
		return;
	}
	in_flight_leave(&mailbox->in_flight);
	/* Inside another call, as when a .done cancels a task. */
	if (is_caller(mailbox)) {
		call(completion);
		return;
	}
	completion->source = callback_innermost->pool;
	in_flight_enter(&completion->source->in_flight);
	if (mailbox_add_late(completion))
		act_as_caller(mailbox, NULL);
}

void done_on_call(struct chime_pool *pool, struct completion *completion)
{
	struct callback callback = { .pool = pool, .kind = IN_DONE };

	callback_begin(&callback, (uintptr_t)completion->done);
	call(completion);
	callback_end(&callback);
	if (pool_is_inherited(pool))
		return;
	runner_become_free(pool);
	atomic_fetch_sub(&atomic_load(&pool->store.mailbox)->collected, 1);
	terminate_note_leaving(pool);
}

/* A mailbox that is made after this gets no completion, as done_on_reserve() sees the mode. */
void done_on_close(struct chime_pool *pool)
{
	struct mailbox *mailbox = atomic_load(&pool->store.mailbox);

	if (mailbox && mailbox_close(mailbox))
		act_as_caller(mailbox, pool);
	else if (is_caller(mailbox))
		make_last_calls(pool, mailbox);
}

void done_on_await_in_flight(struct chime_pool *pool)
{
	struct mailbox *mailbox = atomic_load(&pool->store.mailbox);

	/* The pool's late calls may be queued behind the very call that is destroying it. */
	for (struct caller *caller = innermost_caller; caller; caller = caller->outer)
		make_late_calls(caller, false);
	if (mailbox)
		in_flight_await(&mailbox->in_flight);
}

void done_on_destroy(struct chime_pool *pool)
{
	if (atomic_load(&pool->store.mailbox))
		mailbox_put(atomic_load(&pool->store.mailbox));
}
