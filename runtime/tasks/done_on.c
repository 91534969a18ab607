/* SPDX-License-Identifier: MIT */
#include "tasks/done_on.h"

#include "tasks/submit.h"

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

	/* Pairs with done_on_await_visitors(): it waits for us, or we find the mailbox closed. */
	in_flight_enter(&mailbox->in_flight);
	racy_point();
	if (mailbox_is_closed(mailbox)) {
		in_flight_leave(&mailbox->in_flight);
		mailbox_discard(completion);
		return;
	}
	mailbox_discard(completion);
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
	/* Pairs with done_on_await_visitors(): it waits for us, or we find the mailbox closed. */
	in_flight_enter(&mailbox->in_flight);
	if (mailbox_push(completion)) {
		racy_point();
		wake_for_queued(mailbox->pool);
		in_flight_leave(&mailbox->in_flight);
		return;
	}
	in_flight_leave(&mailbox->in_flight);
	call(completion);
}

void done_on_call(struct chime_pool *pool, struct completion *completion)
{
	struct callback callback = { .pool = pool, .kind = IN_DONE };

	callback_push(&callback);
	call(completion);
	callback_pop(&callback);
	if (pool_is_inherited(pool))
		return;
	runner_become_free(pool);
	mailbox_finish(atomic_load(&pool->store.mailbox));
	terminate_note_leaving(pool);
}

/* A mailbox that is made after this gets no completion, as done_on_reserve() sees the mode. */
void done_on_close(struct chime_pool *pool)
{
	struct mailbox *mailbox = atomic_load(&pool->store.mailbox);
	struct completion *completion;

	if (!mailbox)
		return;
	mailbox_close(mailbox);
	while (!pool_is_inherited(pool) && (completion = mailbox_take(mailbox, false)))
		done_on_call(pool, completion);
}

void done_on_await_visitors(struct chime_pool *pool)
{
	struct mailbox *mailbox = atomic_load(&pool->store.mailbox);

	if (mailbox)
		in_flight_await(&mailbox->in_flight);
}
