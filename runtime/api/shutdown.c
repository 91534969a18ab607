/* SPDX-License-Identifier: MIT */
/* Both shutdowns, and waiting for them. */
#include "core/doom.h"
#include "core/end.h"
#include "core/frame.h"
#include "store/claim.h"

#include <stdlib.h>

#define SHUTDOWN_FLAGS (CHIME_DROP_DELAYED | CHIME_KEEP_PERIODIC)

struct purge {
	struct chime_pool *pool;
	uint32_t mode; /* this call's own, so that it leaves a later call's tasks to that call */
	chime_return_fn take_back;
	void *context;
	int64_t dropped;
};

static struct chime_task task_of(const struct held *held)
{
	struct slot *slot = held->slot;
	struct chime_task task = {
		.run = slot->run,
		.arg = slot->arg,
		.done = held->state & SLOT_DONE ? slot_field(slot, done) : NULL,
		.priority = shard_of(slot)->priority,
	};

	if (held->state & SLOT_EXTRA) {
		task.period = extra_get(slot_extra(slot), period);
		task.slack = llabs(extra_get(slot_extra(slot), slack));
		task.jitter = extra_get(slot_extra(slot), jitter);
		task.flags = extra_get(slot_extra(slot), flags) & ~(uint32_t)CHIME_KEEP;
	}
	if (held->state & SLOT_KEEP)
		task.flags |= CHIME_KEEP;
	if (!(held->state & SLOT_QUEUED)) {
		task.flags |= CHIME_ABSOLUTE;
		task.delay = held->due;
	}
	return task;
}

static void hand_back(struct purge *purge, const struct held *held)
{
	struct frame frame = { .pool = purge->pool, .slot = held->slot, .id = held->id };
	struct chime_task task = task_of(held);

	frame_push(&frame);
	purge->take_back(purge->context, &task);
	frame_pop(&frame);
}

static void drop_if_doomed(struct purge *purge, struct slot *slot)
{
	struct chime_pool *pool = purge->pool;
	struct outcome outcome;
	struct view view;
	struct held held;

	do {
		view = slot_read_unlatched(slot);
		if (stage_of(view.state) != STAGE_PENDING ||
		    !doom_applies(pool, purge->mode, slot, view))
			return;
	} while (!end_seize(slot, view, CHIME_DROPPED, &held, &outcome));
	purge->dropped++;
	end_unqueue(pool, &held, true);
	end_count(pool, &held, outcome);
	if (purge->take_back)
		hand_back(purge, &held);
	else
		end_call_done(pool, &held, outcome);
	end_complete(pool, &held, outcome);
}

static struct slot *first_in_line(struct chime_pool *pool, struct shard *shard)
{
	struct slot *slot;

	token_wait(&shard->token);
	slot = claim_peek_queued(shard, 0);
	if (!slot)
		slot = claim_peek_timer(shard);
	wake_do_duty(pool, filing_release(shard));
	return slot;
}

/* So that each thread's tasks keep their order on the pool that they are taken to. */
static void purge_in_order(struct purge *purge)
{
	struct tour tour = tour_begin(&purge->pool->store);
	struct shard *shard;
	struct slot *slot;

	while ((shard = tour_next(&tour)))
		while ((slot = first_in_line(purge->pool, shard)))
			drop_if_doomed(purge, slot);
}

/* By the slots themselves, so that none is missed for being on its way to an inbox. */
static void purge_all(struct purge *purge)
{
	struct index *index = &purge->pool->store.index;

	for (uint32_t number = 0; number < atomic_load(&index->count); number++) {
		struct chunk *chunk = index_chunk(index, number);

		for (uint32_t word = 0; word < CHUNK_WORDS; word++)
			for (uint64_t used = ~atomic_load(&chunk->free[word]); used;
			     used &= used - 1)
				drop_if_doomed(purge, &chunk->slots[word * 64 + lowest_bit(used)]);
	}
}

static void shut_down(struct purge *purge)
{
	struct chime_pool *pool = purge->pool;

	atomic_fetch_add(&pool->shutting, 1);
	/* Pairs with doom_check_if_shut() and enter_count(). */
	atomic_fetch_or(&pool->mode, purge->mode);
	racy_point();
	event_signal(&pool->gate.room);
	event_signal(&pool->manual.progress);
	if (purge->mode & MODE_STOP)
		for (int i = 0; i < TASK_EVENTS; i++)
			event_signal(&pool->task_events[i]);
	if (purge->take_back)
		purge_in_order(purge);
	purge_all(purge);
	/* Pairs with count_vanished() in api/cancel.c. */
	if (!(pool_mode(pool) & MODE_CLOSING))
		pool_flush_counts(pool);
	terminate_if_empty(pool);
	/* Pairs with chime_destroy(). Waking reads nothing at the address, which may be freed. */
	if (atomic_fetch_sub(&pool->shutting, 1) == 1)
		futex_wake(&pool->shutting, INT_MAX);
}

int chime_shutdown(struct chime_pool *pool, unsigned int flags)
{
	struct purge purge = { .pool = pool, .mode = MODE_SHUT };
	int err = flags & ~(unsigned int)SHUTDOWN_FLAGS ? -EINVAL : pool_check(pool);

	if (err)
		return err;
	if (flags & CHIME_DROP_DELAYED)
		purge.mode |= MODE_DROP_DELAYED;
	if (!(flags & CHIME_KEEP_PERIODIC))
		purge.mode |= MODE_DROP_PERIODIC;
	shut_down(&purge);
	return 0;
}

int64_t chime_shutdown_now(struct chime_pool *pool, chime_return_fn take_back, void *context)
{
	struct purge purge = { pool, MODE_SHUT | MODE_STOP, take_back, context, 0 };
	int err = pool_check(pool);

	if (err)
		return err;
	shut_down(&purge);
	return purge.dropped;
}

static bool has_terminated(void *pool)
{
	return pool_mode(pool) & MODE_TERMINATED;
}

int chime_await_termination(struct chime_pool *pool, int64_t timeout)
{
	int err = pool_check(pool);

	if (err)
		return err;
	if (frame_of_pool(pool))
		return -EDEADLK;
	return event_wait(&pool->terminated, has_terminated, pool, limit_after(timeout))
		       ? 0
		       : -ETIMEDOUT;
}
