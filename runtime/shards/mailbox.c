/* SPDX-License-Identifier: MIT */
/* See mailbox.h. */
#include "shards/mailbox.h"

#include <stdlib.h>

struct mailbox *mailbox_make(struct chime_pool *pool)
{
	struct mailbox *mailbox = aligned_alloc(alignof(struct mailbox), sizeof(*mailbox));

	if (!mailbox)
		return NULL;
	*mailbox = (struct mailbox){ .pool = pool,
				     .references = 1,
				     .lock = PTHREAD_MUTEX_INITIALIZER };
	sanitizer_release(mailbox);
	return mailbox;
}

void mailbox_put(struct mailbox *mailbox)
{
	sanitizer_release(&mailbox->references);
	if (atomic_fetch_sub(&mailbox->references, 1) != 1)
		return;
	sanitizer_acquire(&mailbox->references);
	free(mailbox);
}

struct completion *mailbox_reserve(struct mailbox *mailbox)
{
	struct completion *completion = malloc(sizeof(*completion));

	if (!completion)
		return NULL;
	completion->mailbox = mailbox;
	completion->group = NULL;
	atomic_init(&completion->holds, 1);
	atomic_fetch_add(&mailbox->references, 1);
	return completion;
}

void mailbox_discard(struct completion *completion)
{
	struct mailbox *mailbox = completion->mailbox;

	free(completion);
	mailbox_put(mailbox);
}

bool mailbox_push(struct completion *completion)
{
	struct mailbox *mailbox = completion->mailbox;
	void *newest = atomic_load(&mailbox->stack);

	sanitizer_release(completion);
	while (newest != mailbox) {
		completion->next = newest;
		racy_point();
		if (atomic_compare_exchange_strong(&mailbox->stack, &newest, completion))
			return true;
	}
	return false;
}

static void lock(struct mailbox *mailbox)
{
	sanitizer_acquire(mailbox);
	pthread_mutex_lock(&mailbox->lock);
}

/* Appends a stack to those that are ready, and returns its length. */
static uint64_t append(struct mailbox *mailbox, struct completion *newest)
{
	struct completion *newer = NULL;
	uint64_t count = 0;

	for (struct completion *completion = newest, *older; completion; completion = older) {
		older = completion->next;
		completion->next = newer;
		newer = completion;
		count++;
	}
	if (!count)
		return 0;
	if (atomic_load(&mailbox->first))
		mailbox->last->next = newer;
	else
		atomic_store(&mailbox->first, newer);
	mailbox->last = newest;
	return count;
}

/* Under the lock, so nobody else empties or closes the stack meanwhile. */
static void collect(struct mailbox *mailbox)
{
	void *newest = atomic_load(&mailbox->stack);

	if (newest && newest != mailbox)
		atomic_fetch_add(&mailbox->collected,
				 append(mailbox, atomic_exchange(&mailbox->stack, NULL)));
}

void mailbox_collect(struct mailbox *mailbox)
{
	lock(mailbox);
	collect(mailbox);
	pthread_mutex_unlock(&mailbox->lock);
}

/* .collected is one too high meanwhile, or the closed mailbox could seem empty too soon. */
bool mailbox_close(struct mailbox *mailbox)
{
	bool was_open;

	lock(mailbox);
	was_open = !mailbox_is_closed(mailbox);
	if (was_open) {
		mailbox->has_caller = true;
		atomic_fetch_add(&mailbox->collected, 1);
		atomic_fetch_add(&mailbox->collected,
				 append(mailbox, atomic_exchange(&mailbox->stack, mailbox)) - 1);
	}
	pthread_mutex_unlock(&mailbox->lock);
	return was_open;
}

struct completion *mailbox_take(struct mailbox *mailbox, bool may_collect)
{
	struct completion *completion;

	lock(mailbox);
	if (may_collect && !atomic_load(&mailbox->first))
		collect(mailbox);
	completion = atomic_load(&mailbox->first);
	if (completion) {
		sanitizer_acquire(completion);
		atomic_store_explicit(&mailbox->first, completion->next, memory_order_release);
	}
	pthread_mutex_unlock(&mailbox->lock);
	return completion;
}

bool mailbox_add_late(struct completion *completion)
{
	struct mailbox *mailbox = completion->mailbox;
	bool had_caller;

	completion->next = NULL;
	lock(mailbox);
	*(mailbox->late ? &mailbox->last_late->next : &mailbox->late) = completion;
	mailbox->last_late = completion;
	had_caller = mailbox->has_caller;
	mailbox->has_caller = true;
	pthread_mutex_unlock(&mailbox->lock);
	return !had_caller;
}

struct completion *mailbox_take_late(struct mailbox *mailbox, bool ends)
{
	struct completion *completion;

	lock(mailbox);
	completion = mailbox->late;
	if (completion)
		mailbox->late = completion->next;
	mailbox->has_caller = completion || !ends;
	pthread_mutex_unlock(&mailbox->lock);
	return completion;
}
