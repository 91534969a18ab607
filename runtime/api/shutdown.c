/* SPDX-License-Identifier: MIT */
/* Both shutdowns, and waiting for them. */
#include "api/api.h"
#include "groups/group.h"
#include "tasks/stop.h"
#include "tasks/suspend.h"

#define SHUTDOWN_FLAGS (CHIME_DROP_DELAYED | CHIME_KEEP_PERIODIC)

struct purge {
	struct chime_pool *pool;
	uint32_t mode; /* this call's own, so that it leaves a later call's tasks to that call */
	chime_return_fn take_back;
	void *context;
	int64_t dropped;
};

static void hand_back(struct purge *purge, const struct held_task *held, struct snapshot seen)
{
	struct callback callback = {
		.pool = purge->pool, .slot = held->slot, .id = held->id, .kind = IN_HOOK
	};
	struct padded_task padded = { .task = describe_task(held->slot, seen) };
	struct completion *completion = NULL;

	if (held->state & TASK_DONE_ON) {
		completion = task_get(slot_field(held->slot, done).completion);
		padded.task.done = completion->done;
	}
	if (held->state & TASK_LIMITED) {
		padded.task.rank = as_task(held->slot)->rank;
		turn_forfeit(purge->pool, held->slot);
	}
	callback_begin(&callback, (uintptr_t)purge->take_back);
	purge->take_back(purge->context, &padded.task);
	if (completion)
		done_on_release(completion);
	callback_end(&callback);
}

/* Returns whether it has dropped the slot's task. */
static bool purge_task(struct purge *purge, struct slot *slot)
{
	struct ending ending = { .skips_done = purge->take_back };
	struct held_task task;
	struct snapshot seen;

	if (!shutdown_seize(purge->pool, purge->mode, slot, 0, &task, &seen, &ending.outcome))
		return false;
	purge->dropped++;
	if (purge->take_back)
		hand_back(purge, &task, seen);
	end_task_slowly(purge->pool, &task, ending);
	return true;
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

/* Either way it is no longer first in line. */
static void purge_or_set_aside(struct purge *purge, struct slot *slot)
{
	struct snapshot seen = task_read(slot);

	if (seen.state & TASK_GROUP)
		group_disarm(purge->pool, slot);
	else if (!(seen.state & TASK_SUSPENDED))
		purge_task(purge, slot);
	else if (stage_of(seen.state) == STAGE_PENDING)
		suspend_set_aside(purge->pool, slot, seen);
}

/* So that each thread's tasks keep their order on the pool that they are taken to. */
static void purge_in_order(struct purge *purge)
{
	struct slot *slot;

	for (uint32_t rank = LEVELS; rank--;) {
		struct level *level = &purge->pool->store.levels[rank];

		for (uint32_t i = 0; i < atomic_load(&level->count); i++)
			while ((slot = first_in_line(purge->pool, level->shards[i])))
				purge_or_set_aside(purge, slot);
	}
}

/* Members that wait for their turn are taken back in that order. */
static int purge_slot(struct slot *slot, void *arg)
{
	struct purge *purge = arg;
	uint64_t state = task_state(slot);
	chime_id id = slot_id(slot, state);
	struct slot *first, *last = NULL;

	if (state & TASK_GROUP && state_holds(state, id)) {
		group_close(purge->pool, slot, id);
		return pool_is_inherited(purge->pool);
	}
	if (purge->take_back && stage_of(state) == STAGE_WAITING)
		for (; (first = turn_first_waiter(purge->pool, slot, id)) != slot && first != last;
		     last = first)
			purge_task(purge, first);
	purge_task(purge, slot);
	return pool_is_inherited(purge->pool);
}

static void shut_down(struct purge *purge)
{
	struct chime_pool *pool = purge->pool;
	struct callback frame = { .pool = pool, .kind = IN_PURGE };
	const uint32_t halts = purge->mode & ~pool_mode(pool) & MODE_STOP ? MODE_HALTED : 0;

	sanitizer_release(pool);
	sanitizer_release(&pool->mode);
	in_flight_enter(&pool->in_flight);
	callback_push(&frame);
	if (halts) /* An earlier, graceful purge must not make take_back miss a task. */
		atomic_fetch_and(&pool->mode, ~(uint32_t)MODE_PURGE_WAITS);
	/* Pairs with shutdown_apply_if_shut() and submit_count_in(). */
	atomic_fetch_or(&pool->mode, purge->mode | halts);
	racy_point();
	pool_signal_room(pool);
	eventcount_signal(&pool->progress);
	if (purge->mode & MODE_STOP) {
		pool_signal_task_events(pool, UINT32_MAX);
		stop_hook_call(pool, 0);
	}
	/* Pairs with terminate_note_caching(). */
	store_revoke_caches(&pool->store);
	if (purge->take_back)
		purge_in_order(purge);
	/* By the slots, so that none is missed for being parked, or on its way into its shard. */
	index_for_each(&pool->store.index, purge_slot, purge);
	if (purge->mode & MODE_STOP)
		done_on_close(pool);
	/* What is still pending is suspended, and must run to end. */
	if (halts && !pool_is_inherited(pool)) {
		atomic_fetch_and(&pool->mode, ~halts);
		if (scan_has_pending(&pool->store, KIND_TIMER) ||
		    scan_has_pending(&pool->store, KIND_QUEUED))
			wake_for_all_work(pool);
	}
	callback_pop(&frame);
	terminate_if_empty(pool);
	in_flight_leave(&pool->in_flight);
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

int chime_await_termination(struct chime_pool *pool, int64_t timeout)
{
	int err = pool_check(pool);

	if (err)
		return err;
	if (callback_holds_up_pool(pool))
		return -EDEADLK;
	if (!wait_for_termination(pool, until_after(timeout)))
		return -ETIMEDOUT;
	sanitizer_acquire(pool);
	return pool_check(pool);
}
