/* SPDX-License-Identifier: MIT */
/* Both shutdowns, and waiting for them. */
#include "core/callback.h"
#include "core/end.h"
#include "core/shutdown_policy.h"

#include <stdlib.h>

#define SHUTDOWN_FLAGS (CHIME_DROP_DELAYED | CHIME_KEEP_PERIODIC)

struct purge {
	struct chime_pool *pool;
	uint32_t mode; /* this call's own, so that it leaves a later call's tasks to that call */
	chime_return_fn take_back;
	void *context;
	int64_t dropped;
};

static struct chime_task task_of(const struct held_task *held, int64_t deadline)
{
	struct slot *slot = held->slot;
	struct chime_task task = {
		.run = slot->run,
		.arg = slot->arg,
		.priority = held->shard->priority,
	};

	if (held->state & TASK_DONE_ON)
		task.done = slot_field(slot, done).completion->done;
	else if (held->state & TASK_DONE)
		task.done = slot_field(slot, done).call;
	if (held->state & TASK_EXTRA) {
		task.period = extra_get(slot_extra(slot), period);
		task.slack = llabs(extra_get(slot_extra(slot), slack));
		task.jitter = extra_get(slot_extra(slot), jitter);
		task.flags = extra_get(slot_extra(slot), flags) & ~(uint32_t)CHIME_KEEP;
	}
	if (held->state & TASK_KEEP)
		task.flags |= CHIME_KEEP;
	if (!(held->state & TASK_QUEUED)) {
		task.flags |= CHIME_ABSOLUTE;
		task.delay = deadline;
	}
	return task;
}

static void hand_back(struct purge *purge, const struct held_task *held, int64_t deadline)
{
	struct callback callback = { .pool = purge->pool, .slot = held->slot, .id = held->id };
	struct padded_task padded = { .task = task_of(held, deadline) };

	callback_push(&callback);
	purge->take_back(purge->context, &padded.task);
	if (held->state & TASK_DONE_ON)
		done_on_release(slot_field(held->slot, done).completion);
	callback_pop(&callback);
}

static void purge_slot(struct purge *purge, struct slot *slot)
{
	struct ending ending = { .skips_done = purge->take_back };
	struct held_task task;
	struct snapshot seen;

	if (!shutdown_seize(purge->pool, purge->mode, slot, 0, &task, &seen, &ending.outcome))
		return;
	purge->dropped++;
	if (purge->take_back)
		hand_back(purge, &task, seen.deadline);
	end_task_slowly(purge->pool, &task, ending);
}

static struct slot *first_in_line(struct chime_pool *pool, struct shard *shard)
{
	struct slot *slot;

	trylock_wait(&shard->lock);
	slot = queue_peek(shard, 0);
	if (!slot)
		slot = timers_peek(shard, TIME_LAST);
	wake_unlock(pool, shard);
	return slot;
}

/* So that each thread's tasks keep their order on the pool that they are taken to. */
static void purge_in_order(struct purge *purge)
{
	struct slot *slot;

	for (uint32_t rank = LEVELS; rank--;) {
		struct level *level = &purge->pool->store.levels[rank];

		for (uint32_t i = 0; i < atomic_load(&level->count); i++)
			while ((slot = first_in_line(purge->pool, level->shards[i])))
				purge_slot(purge, slot);
	}
}

/* By the slots themselves, so that none is missed for being parked, or on its way into its shard.
 */
static void purge_all(struct purge *purge)
{
	struct index *index = &purge->pool->store.index;

	for (uint32_t number = 0; number < atomic_load(&index->count); number++) {
		struct chunk *chunk = index_chunk(index, number);

		for (uint32_t word = 0; word < CHUNK_WORDS; word++)
			for (uint64_t used = ~atomic_load(&chunk->free[word]); used;
			     used &= used - 1)
				purge_slot(purge, &chunk->slots[word * 64 + lowest_bit(used)]);
	}
}

static void shut_down(struct purge *purge)
{
	struct chime_pool *pool = purge->pool;

	sanitizer_release(pool);
	visitors_enter(&pool->visitors);
	/* Pairs with shutdown_apply_if_shut() and submit_count_in(). */
	atomic_fetch_or(&pool->mode, purge->mode);
	racy_point();
	eventcount_signal(&pool->admission.room);
	eventcount_signal(&pool->manual.progress);
	if (purge->mode & MODE_STOP)
		for (int i = 0; i < TASK_EVENTS; i++)
			eventcount_signal(&pool->task_events[i]);
	/* Pairs with terminate_note_caching(). */
	store_revoke_caches(&pool->store);
	cancellation_hold();
	if (purge->take_back)
		purge_in_order(purge);
	purge_all(purge);
	if (purge->mode & MODE_STOP)
		done_on_close(pool);
	cancellation_release();
	terminate_if_empty(pool);
	visitors_leave(&pool->visitors);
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

/*
 * Since 0.2 a task that is taken back has zeros after it, which a program may rely on. The new
 * version keeps such a program from running on 0.1.0.
 */
#ifdef CHIME_SYMBOL_VERSIONS
extern __typeof__(chime_shutdown_now) chime_shutdown_now_0_1
	__attribute__((alias("chime_shutdown_now")));
__asm__(".symver chime_shutdown_now_0_1, chime_shutdown_now@CHIME_0.1");
__asm__(".symver chime_shutdown_now, chime_shutdown_now@@@CHIME_0.2");
#endif

static bool has_terminated(void *pool)
{
	return pool_mode(pool) & MODE_TERMINATED;
}

int chime_await_termination(struct chime_pool *pool, int64_t timeout)
{
	int err = pool_check(pool);

	if (err)
		return err;
	if (callback_of_pool(pool))
		return -EDEADLK;
	if (!eventcount_wait(&pool->terminated, has_terminated, pool, limit_after(timeout)))
		return -ETIMEDOUT;
	sanitizer_acquire(pool);
	return 0;
}
