/* SPDX-License-Identifier: MIT */
/* chime_reset(), chime_reset_at(), chime_expedite() and chime_set_period(). */
#include "groups/group.h"
#include "tasks/stop.h"
#include "tasks/submit.h"

struct reset {
	struct chime_pool *pool;
	struct slot *slot;
	chime_id id;
	int64_t deadline;
	bool at_once;
	bool only_sooner;
	bool may_tie; /* with another timer's deadline, and the guide promises their order */
};

/* The new deadline, and the bits of the state that go with it. */
ALWAYS_INLINE struct snapshot next_of(const struct reset *reset, const struct snapshot *seen)
{
	struct snapshot next = { seen->state & TASK_SEQUENCE, reset->deadline };

	if (reset->may_tie || seen->state & TASK_SPREAD)
		next.state = timers_renumber(reset->slot, reset->id, seen->state);
	if (reset->at_once)
		next.state |= TASK_AT_ONCE;
	if (reset->only_sooner && stage_of(seen->state) == STAGE_RUNNING &&
	    (seen->state & (TASK_AGAIN | TASK_SOONER)) != TASK_AGAIN)
		next.state |= TASK_SOONER;
	return next;
}

/* Fails if @seen is out of date. */
ALWAYS_INLINE bool move_deadline(const struct reset *reset, struct snapshot *seen)
{
	return task_reset(reset->slot, seen, next_of(reset, seen));
}

static OUT_OF_LINE void note_moved(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	uint32_t mode = pool_mode(pool);

	if (mode >= MODE_WATCHER)
		eventcount_signal(&pool->progress);
	/* chime_shutdown_now() is sure to come to this task, and may want to take it back. */
	if (mode & MODE_SHUT && !(mode & MODE_STOP))
		shutdown_apply(pool, slot, id);
}

ALWAYS_INLINE void announce(const struct reset *reset, struct shard *shard, uint64_t before,
			    uint64_t after, int64_t due)
{
	struct chime_pool *pool = reset->pool;

	enqueue_removal(pool, shard, reset->slot, before, after);
	enqueue_timer(pool, shard, reset->slot, due);
	/* Pairs with shut_down() in api/shutdown.c. */
	if (unlikely(pool_mode(pool)))
		note_moved(pool, reset->slot, reset->id);
	wake_for_timer(pool, due);
}

ALWAYS_INLINE int reset_pending(const struct reset *reset, struct snapshot seen)
{
	struct shard *shard = shard_of(reset->slot);
	uint64_t before = seen.state;
	int64_t due = task_due(reset->slot, (struct snapshot){ before, reset->deadline });

	if (unlikely(!move_deadline(reset, &seen)))
		return AGAIN;
	announce(reset, shard, before, seen.state, due);
	return 0;
}

/* For a far timer. One that has only ever been postponed is under its bounds, and is watched. */
ALWAYS_INLINE int reset_far(const struct reset *reset, struct snapshot seen)
{
	if (seen.state & TASK_MOVED || reset->deadline < seen.deadline)
		return reset_pending(reset, seen);
	if (unlikely(!task_postpone(reset->slot, seen, next_of(reset, &seen))))
		return AGAIN;
	/* Pairs with shut_down() in api/shutdown.c. */
	if (unlikely(pool_mode(reset->pool)))
		note_moved(reset->pool, reset->slot, reset->id);
	return 0;
}

/* A member that is due gives up its turn, or its place among those that wait for one. */
static int reset_due_member(const struct reset *reset, struct snapshot seen)
{
	struct node *lock = member_lock(reset->slot, reset->id);
	struct shard *shard = shard_of(reset->slot);
	struct wake_list list = WAKE_LIST_EMPTY;
	uint64_t before = seen.state;
	int64_t due = task_due(reset->slot, (struct snapshot){ before, reset->deadline });
	bool moved = lock && move_deadline(reset, &seen);

	if (moved)
		turn_give_up(reset->pool, reset->slot, &list);
	if (lock)
		group_unlock(lock);
	if (!moved)
		return AGAIN;
	wake_list_flush(reset->pool, &list);
	announce(reset, shard, before, seen.state, due);
	return 0;
}

/* Those who sleep until its deadline must hear if that has come closer. */
static int reset_and_notify(const struct reset *reset, struct snapshot seen)
{
	bool is_due = stage_of(seen.state) == STAGE_WAITING || seen.state & TASK_TURN;

	if ((is_due ? reset_due_member(reset, seen) : reset_pending(reset, seen)) == AGAIN)
		return AGAIN;
	if (seen.state & TASK_STOP)
		pool_note_stopped(reset->pool);
	if (seen.state & TASK_WATCHED &&
	    (is_due || seen.state & TASK_SPREAD || reset->deadline < seen.deadline))
		help_notify(reset->pool, reset->slot, reset->id);
	if (seen.state & TASK_GROUP && seen.state & TASK_SLEPT_IN &&
	    reset->deadline < seen.deadline) {
		pool_signal_task_events(reset->pool, CHANNEL_OF_TIMEOUTS);
		if (atomic_load(&reset->pool->stop_hooks.has_members))
			monitor_wake(reset->pool, WATCH_TIMEOUTS);
	}
	return 0;
}

static bool would_add_a_run(uint32_t mode, struct slot *slot, uint64_t state)
{
	if (mode & MODE_STOP)
		return true;
	if (state & TASK_EXTRA && extra_get(slot_extra(slot), period))
		return mode & MODE_DROP_PERIODIC;
	return mode & MODE_SHUT && !(state & TASK_AGAIN);
}

static int reset_running(const struct reset *reset, struct snapshot seen)
{
	struct callback *own = callback_of_task(reset->pool, reset->id);
	struct slot *slot = reset->slot;
	uint64_t state = seen.state;
	int err = 0;

	if (!own && !(state & TASK_AGAIN) &&
	    !(state & TASK_EXTRA && extra_repeats(slot_extra(slot))))
		err = -EBUSY;
	else if (would_add_a_run(pool_mode(reset->pool), slot, state))
		err = -ESHUTDOWN;
	if (err) /* The extras that it went by may have been a later task's. */
		return task_state(slot) == state ? err : AGAIN;

	/* A one-shot task has no record of its runs until it first asks for a second one. */
	if (!(state & TASK_HAS_HISTORY))
		history_init(slot);
	if (!(state & TASK_EXTRA))
		submit_fill_extra(reset->pool, slot, (struct chime_task){ 0 }, generation_of(state),
				  0);
	if (!move_deadline(reset, &seen))
		return AGAIN;
	if (own)
		own->retries = true;
	return 0;
}

/* Whether its next deadline depends on when the run in progress ends. */
static bool is_open_ended(struct slot *slot, uint64_t state)
{
	return (state & (TASK_STAGE | TASK_EXTRA | TASK_AGAIN)) == (STAGE_RUNNING | TASK_EXTRA) &&
	       extra_get(slot_extra(slot), flags) & (CHIME_FIXED_DELAY | CHIME_SKIP_MISSED);
}

/* A fixed delay is compared when the run ends. A task that skips keeps its coming period. */
static int expedite_open_ended(struct reset reset, struct snapshot seen)
{
	struct extra *extra = slot_extra(reset.slot);
	int64_t period = extra_get(extra, period);

	if (period && extra_get(extra, flags) & CHIME_SKIP_MISSED) {
		int64_t missed = time_max(pool_now(reset.pool) - seen.deadline, 0) / period;

		reset.deadline =
			time_min(reset.deadline, time_add(seen.deadline + missed * period, period));
	}
	return reset_running(&reset, seen);
}

/* A run that is in progress is not the next one. */
static bool is_due_sooner(const struct reset *reset, struct snapshot seen)
{
	const struct callback *own = callback_of_task(reset->pool, reset->id);
	int64_t next = task_next_due(reset->slot, seen);

	if (own && own->suspends && !(seen.state & TASK_AGAIN))
		next = ((const struct run_context *)own)->resumes_at;
	seen.deadline = reset->deadline;
	return next != CHIME_FOREVER && next <= task_due(reset->slot, seen);
}

/* Whoever set that deadline may have yet to announce it. */
static int leave_in_place(const struct reset *reset, struct snapshot seen)
{
	struct shard *shard = shard_of(reset->slot);
	struct callback *own = callback_of_task(reset->pool, reset->id);
	int64_t due = task_due(reset->slot, seen);

	if (!task_confirm(reset->slot, seen))
		return AGAIN;
	if (own)
		own->retries = true;
	if (state_is_far(seen.state))
		enqueue_timer(reset->pool, shard, reset->slot, due);
	if (stage_of(seen.state) == STAGE_PENDING)
		wake_for_timer(reset->pool, due);
	return 0;
}

/* A suspended task goes on after a cancel. */
static bool is_over_for_resets(uint64_t state)
{
	if (state & TASK_GROUP)
		return state & (TASK_STOP | TASK_SUSPENDED) || stage_of(state) == STAGE_RUNNING;
	return state & TASK_STOP && !(state & TASK_SUSPENDED && state_is_pending(state));
}

static OUT_OF_LINE int reset_slowly(struct reset reset)
{
	int result;

	do {
		struct snapshot seen = task_read(reset.slot);
		enum stage stage = stage_of(seen.state);

		if (!state_holds(seen.state, reset.id) || stage >= STAGE_ENDING ||
		    is_over_for_resets(seen.state))
			result = -ENOENT;
		else if (stage != STAGE_RUNNING && seen.state & TASK_QUEUED)
			result = -EINVAL;
		else if (reset.only_sooner && is_open_ended(reset.slot, seen.state))
			result = expedite_open_ended(reset, seen);
		else if (reset.only_sooner && is_due_sooner(&reset, seen))
			result = leave_in_place(&reset, seen);
		else if (stage != STAGE_RUNNING && seen.state & TASK_SUSPENDED &&
			 seen.state & TASK_RESUMED)
			result = -EBUSY;
		else if (stage == STAGE_RUNNING)
			result = reset_running(&reset, seen);
		else if (state_is_pending(seen.state))
			result = reset_and_notify(&reset, seen);
		else
			result = move_deadline(&reset, &seen) ? 0 : AGAIN;
	} while (result == AGAIN);
	return result;
}

/* The flags of a task that is more than a far timer, due at its very deadline. */
#define NOT_PLAIN                                                                                  \
	(TASK_IN_HEAP | TASK_QUEUED | TASK_SPREAD | TASK_STOP | TASK_TURN | TASK_WATCHED |         \
	 TASK_SLEPT_IN | TASK_SUSPENDED)

/* Compiles the same steps for the usual case alone, and then for any. */
ALWAYS_INLINE int reset_to(struct chime_pool *pool, chime_id id, int64_t time, bool absolute,
			   bool only_sooner)
{
	struct reset reset = {
		.pool = pool, .id = id, .at_once = time <= 0, .only_sooner = only_sooner
	};
	struct snapshot seen;
	int err = pool_check(pool);

	if (unlikely(err))
		return err;
	reset.slot = index_find(&pool->store.index, id);
	if (unlikely(!reset.slot))
		return -ENOENT;
	sanitizer_release(task_sync_key(reset.slot, id));
	/* These arrive while the clock is read. */
	__builtin_prefetch(reset.slot, 1);
	if (absolute)
		__builtin_prefetch(&slot_field(reset.slot, sequence), 1);
	reset.deadline = pool_deadline(pool, time, absolute);
	reset.may_tie = absolute || unlikely(reset.at_once || pool->is_manual);
	seen = task_read(reset.slot);
	if (!only_sooner &&
	    likely(state_holds(seen.state, id) &&
		   (seen.state & (TASK_STAGE | NOT_PLAIN)) == STAGE_PENDING) &&
	    likely(reset_far(&reset, (struct snapshot){ seen.state & ~NOT_PLAIN, seen.deadline }) !=
		   AGAIN))
		return 0;
	return reset_slowly((struct reset){ pool, reset.slot, id, reset.deadline, reset.at_once,
					    reset.only_sooner, reset.may_tie });
}

int chime_reset(struct chime_pool *pool, chime_id id, int64_t delay)
{
	return reset_to(pool, id, delay, false, false);
}

int chime_reset_at(struct chime_pool *pool, chime_id id, int64_t deadline)
{
	return reset_to(pool, id, deadline, true, false);
}

int chime_expedite(struct chime_pool *pool, chime_id id, int64_t delay)
{
	return reset_to(pool, id, delay, false, true);
}

int chime_set_period(struct chime_pool *pool, chime_id id, int64_t period)
{
	int err = period > 0 ? pool_check(pool) : -EINVAL;
	struct slot *slot = err ? NULL : index_find(&pool->store.index, id);

	if (!slot)
		return err ? err : -ENOENT;
	for (;;) {
		uint64_t state = task_state(slot);

		if (!state_holds(state, id) || stage_of(state) >= STAGE_ENDING || state & TASK_STOP)
			return -ENOENT;
		if (state & TASK_EXTRA && extra_get(slot_extra(slot), period)) {
			if (extra_change_period(slot_extra(slot), generation_of(state), period))
				return 0;
		} else if (task_state(slot) == state) {
			return -EINVAL;
		}
	}
}
