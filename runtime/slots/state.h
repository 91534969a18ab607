/* SPDX-License-Identifier: MIT */
/*
 * A slot holds one task, and this file makes every change to its state word. A change to a task is
 * one compare-and-swap from a state that the caller has read, and fails if the word has moved on.
 * That settles every race. A cancel and a runner both swap from PENDING, so only one succeeds:
 * either the task never runs, or the cancel rereads the word, finds RUNNING and asks the run to
 * stop. The word also holds a generation, so the same swap proves that an id is current.
 *
 *   GONE -> [PREPARING] -> PENDING <-> RUNNING -> [ENDING] -> [ENDED] -> GONE
 *   CACHED ----------------^  `--- cancel, drop ---^                     or CACHED
 *
 * Stages in brackets may be skipped. A member under .max_running is WAITING between PENDING and
 * RUNNING. If it has had to wait there for its turn, it is PENDING once more. slots/transitions.h
 * has the stages, the flags and the legal changes, and tests/model/task.pml is the model.
 * sys/base.h explains tags such as [any].
 */
#pragma once

#include "slots/transitions.h"

struct slot {
	union {
		word_pair pair;
		struct {
			_Atomic uint64_t state;	  /* [any] reads; this file writes */
			_Atomic int64_t deadline; /* likewise; before slack and jitter */
		};
	};
	/* [any] reads, and trusts them while it holds the task, or if the state has not moved. */
	union {
		_Atomic(chime_fn) run;	    /* its maker writes, before PENDING */
		_Atomic chime_id group_id;  /* for a gate's timer */
		_Atomic int64_t recheck_at; /* for a group: see groups/help.c */
	};
	_Atomic(void *) arg; /* as .run */
};

/* A copy of the pair. Its halves may come from different moments, until a swap confirms them. */
struct snapshot {
	uint64_t state;
	int64_t deadline;
};

static inline uint64_t task_state(struct slot *slot)
{
	return atomic_load(&slot->state);
}

static inline struct snapshot task_read(struct slot *slot)
{
	struct snapshot seen;

	seen.state = task_state(slot);
	seen.deadline = atomic_load(&slot->deadline);
	return seen;
}

/* Both halves from one state of the task. */
static inline struct snapshot task_read_steadily(struct slot *slot)
{
	struct snapshot seen;

	do
		seen = task_read(slot);
	while (task_state(slot) != seen.state);
	return seen;
}

/* For .run, .arg and .done. The orders keep a reader's second look at the state behind the read. */
#define task_get(field) atomic_load_explicit(&(field), memory_order_acquire)
#define task_set(field, value) atomic_store_explicit(&(field), value, memory_order_release)

/* ---- The swaps, which are full barriers. For this file only. ---- */

static inline word_pair snapshot_as_pair(struct snapshot snapshot)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	return (word_pair)(uint64_t)snapshot.deadline << 64 | snapshot.state;
#else
	return (word_pair)snapshot.state << 64 | (uint64_t)snapshot.deadline;
#endif
}

static inline bool cas_pair(struct slot *slot, enum transition transition, struct snapshot from,
			    struct snapshot to)
{
	ASSERT(transition_is_allowed(transition, from.state, to.state));
	racy_point();
	return pair_cas(&slot->pair, snapshot_as_pair(from), snapshot_as_pair(to));
}

/* For a change that does not depend on the deadline. */
static inline bool cas_word(struct slot *slot, enum transition transition, uint64_t from,
			    uint64_t to)
{
	ASSERT(transition_is_allowed(transition, from, to));
	racy_point();
	return atomic_compare_exchange_strong(&slot->state, &from, to);
}

static inline uint64_t with_stage(uint64_t state, enum stage stage)
{
	/* The run that begins is the one that a resume asked for. */
	return (state & ~(stage == STAGE_RUNNING ? TASK_STAGE | TASK_RESUMED : TASK_STAGE)) | stage;
}

/* A queued task counts as linked from the start, so that joining the queue need not touch it. */
static inline uint64_t as_pending(uint64_t state)
{
	return with_stage(state, STAGE_PENDING) | (state & TASK_QUEUED ? TASK_IN_QUEUE : 0);
}

static inline uint64_t as_entering(uint64_t state, enum stage stage)
{
	return stage == STAGE_PENDING ? as_pending(state) : with_stage(state, stage);
}

/* Only a shard's lock holder may unlink a task from its heap or queue. The inbox asks it to. */
static inline uint64_t as_detached(uint64_t state)
{
	if (state & TASK_IN_HEAP || state_is_queued(state))
		return (state & ~TASK_IN_HEAP) | TASK_IN_INBOX;
	return state;
}

/* ---- A new task. @fresh has its flags and generation, and no stage. ---- */

/*
 * For a free slot. The @stage is PENDING; WAITING, for a member that lacks its turn; or PREPARING,
 * which task_commit() ends. It is a full barrier, except for a pending queued task, which gets one
 * from queue_push().
 */
static inline void task_publish(struct slot *slot, struct snapshot fresh, enum stage stage)
{
	uint64_t state = as_entering(fresh.state, stage);

	ASSERT(transition_is_allowed(ON_PUBLISH, task_state(slot), state));
	atomic_store_explicit(&slot->deadline, fresh.deadline, memory_order_release);
	/* Pairs with task_read(): whoever sees the state sees the callbacks and the extras. */
	if (state & TASK_IN_QUEUE)
		atomic_store_explicit(&slot->state, state, memory_order_release);
	else
		atomic_exchange(&slot->state, state);
}

/* The same for a slot in the state @cached. Fails if it has been revoked. */
static inline bool task_reuse(struct slot *slot, uint64_t cached, struct snapshot fresh,
			      enum stage stage)
{
	atomic_store_explicit(&slot->deadline, fresh.deadline, memory_order_release);
	return cas_word(slot, ON_REUSE, cached, as_entering(fresh.state, stage));
}

/* Whoever succeeds has the cached slot's count. The slot itself stays with its owner. */
static inline bool task_revoke(struct slot *slot, uint64_t seen)
{
	return stage_of(seen) == STAGE_CACHED &&
	       cas_word(slot, ON_REVOKE, seen, with_stage(seen, STAGE_GONE));
}

/*
 * The transitions below that take a pointer leave the new state there if they succeed. Where they
 * set TASK_IN_INBOX, the caller must push the slot.
 */

static inline bool update_pair(struct slot *slot, enum transition transition, struct snapshot *seen,
			       struct snapshot next)
{
	if (!cas_pair(slot, transition, *seen, next))
		return false;
	*seen = next;
	return true;
}

static inline bool update_word(struct slot *slot, enum transition transition, uint64_t *seen,
			       uint64_t next)
{
	if (!cas_word(slot, transition, *seen, next))
		return false;
	*seen = next;
	return true;
}

/*
 * Ends STAGE_PREPARING. @next has its flags and deadline, as .decorate and any stop left them; or
 * for STAGE_ENDING, its outcome.
 */
static inline bool task_commit(struct slot *slot, struct snapshot *seen, struct snapshot next,
			       enum stage stage)
{
	next.state = as_entering(next.state, stage);
	return update_pair(slot, ON_COMMIT, seen, next);
}

/* ---- On the way to a run ---- */

static inline bool task_promote(struct slot *slot, struct snapshot seen)
{
	return cas_pair(slot, ON_PROMOTE, seen,
			(struct snapshot){ seen.state | TASK_IN_HEAP, seen.deadline });
}

static inline bool task_defer(struct slot *slot, uint64_t seen)
{
	return cas_word(slot, ON_DEFER, seen, (seen & ~TASK_IN_HEAP) | TASK_DEFERRED | TASK_MOVED);
}

/* Takes it off its @link. Any reset would have cleared TASK_IN_HEAP, so the word is enough. */
static inline bool task_claim(struct slot *slot, uint64_t *seen, uint64_t link)
{
	enum stage stage = *seen & TASK_LIMITED ? STAGE_WAITING : STAGE_RUNNING;

	return update_word(slot, ON_CLAIM, seen, with_stage(*seen & ~link, stage));
}

/* Without the lock. A queued task stays in the queue; a timer has left the heap already. */
static inline bool task_claim_in_batch(struct slot *slot, uint64_t *seen)
{
	return update_word(slot, ON_CLAIM_IN_BATCH, seen,
			   with_stage(*seen & ~TASK_IN_HEAP, STAGE_RUNNING));
}

/* For whoever has taken it off the arrivals. */
static inline bool task_claim_lone(struct slot *slot, uint64_t *seen)
{
	return update_word(slot, ON_CLAIM_LONE, seen,
			   with_stage(*seen & ~TASK_IN_QUEUE, STAGE_RUNNING));
}

/* Claims it from wherever it is in its shard, for a worker that waits for it. */
static inline bool task_steal(struct slot *slot, struct snapshot *seen)
{
	bool needs_turn = (seen->state & (TASK_LIMITED | TASK_QUEUED)) == TASK_LIMITED;
	uint64_t state = with_stage(as_detached(seen->state) | TASK_WATCHED,
				    needs_turn ? STAGE_WAITING : STAGE_RUNNING);

	return update_pair(slot, ON_STEAL, seen, (struct snapshot){ state, seen->deadline });
}

/* These two are for a member that has its turn, under its group's lock. */
static inline bool task_start(struct slot *slot, uint64_t *seen)
{
	return update_word(slot, ON_START, seen, with_stage(*seen & ~TASK_TURN, STAGE_RUNNING));
}

static inline bool task_requeue(struct slot *slot, uint64_t *seen)
{
	return update_word(
		slot, ON_REQUEUE, seen,
		as_pending(*seen & TASK_QUEUED ? *seen : *seen | TASK_TURN | TASK_MOVED));
}

/*
 * Gives a timer the deadline of @next, with its TASK_AT_ONCE and its sequence number. A near one
 * becomes far. A running task, which must have its extras by now, is to run again as a timer.
 */
static inline bool task_reset(struct slot *slot, struct snapshot *seen, struct snapshot next)
{
	const uint64_t taken = TASK_AT_ONCE | TASK_SOONER | TASK_SEQUENCE; /* and TASK_TURN */

	next.state = (as_detached(seen->state) & ~taken) | (next.state & taken);
	next.state |= TASK_MOVED;
	if (stage_of(seen->state) == STAGE_WAITING) {
		next.state = as_pending(next.state);
		return update_pair(slot, ON_REQUEUE, seen, next);
	}
	if (stage_of(seen->state) == STAGE_RUNNING)
		next.state = (next.state & ~TASK_QUEUED) | TASK_EXTRA | TASK_AGAIN;
	return update_pair(slot, ON_RESET, seen, next);
}

/* The same for a far timer without TASK_MOVED, and a later deadline. Its bounds still hold. */
static inline bool task_postpone(struct slot *slot, struct snapshot seen, struct snapshot next)
{
	next.state |= seen.state & ~(TASK_AT_ONCE | TASK_SEQUENCE);
	return cas_pair(slot, ON_RESET, seen, next);
}

/* A reset that changes nothing. The task's next run still sees what the caller has written. */
static inline bool task_confirm(struct slot *slot, struct snapshot seen)
{
	return cas_pair(slot, ON_RESET, seen, seen);
}

/* The state for a next run. A timer keeps TASK_AT_ONCE only for the run that a reset asked for. */
static inline uint64_t as_rearmed(uint64_t state)
{
	state &= ~(state & TASK_AGAIN ? TASK_AGAIN | TASK_SOONER : TASK_AT_ONCE);
	return as_pending(state & ~TASK_QUEUED) | TASK_MOVED;
}

/* After a run. @next comes from as_rearmed(). */
static inline bool task_rearm(struct slot *slot, struct snapshot seen, struct snapshot next)
{
	return cas_pair(slot, ON_REARM, seen, next);
}

/* For its own run. This takes the place of any reset before it. */
static inline bool task_suspend(struct slot *slot, uint64_t seen)
{
	uint64_t next = (seen & ~(TASK_AGAIN | TASK_SOONER)) | TASK_SUSPENDED;

	return next == seen || cas_word(slot, ON_MARK, seen, next);
}

/* For a resume that need not move the task. @stop is TASK_STOP or zero. */
static inline bool task_note_resume(struct slot *slot, uint64_t seen, uint64_t stop)
{
	return cas_word(slot, ON_REQUEST_STOP, seen, seen | TASK_RESUMED | stop);
}

/*
 * For a resume that must: a pending task becomes a far timer, with the deadline of @next, its
 * sequence number and any TASK_STOP. A queued member keeps its turn.
 */
static inline bool task_resume(struct slot *slot, struct snapshot *seen, struct snapshot next)
{
	const uint64_t lost = TASK_QUEUED | TASK_SPREAD | TASK_AT_ONCE | TASK_SEQUENCE;

	next.state |= (as_detached(seen->state) & ~lost) | TASK_RESUMED | TASK_MOVED;
	if (seen->state & TASK_QUEUED && seen->state & TASK_LIMITED)
		next.state |= TASK_TURN;
	return update_pair(slot, ON_RESET, seen, next);
}

/* ---- On the way out ---- */

static inline bool task_request_stop(struct slot *slot, uint64_t seen)
{
	return cas_word(slot, ON_REQUEST_STOP, seen,
			seen & TASK_STOP ? seen : seen | TASK_STOP | TASK_RESUMED);
}

/* No reset moves a group's timeout from where it was @seen, after this. */
static inline bool task_stop_group(struct slot *slot, struct snapshot seen)
{
	return cas_pair(slot, ON_REQUEST_STOP, seen,
			(struct snapshot){ seen.state | TASK_STOP, seen.deadline });
}

/* Makes a group's or gate's timer due at @deadline, even if claimed. @stop: TASK_STOP or zero. */
static inline bool task_rearm_group(struct slot *slot, struct snapshot *seen, int64_t deadline,
				    uint64_t stop)
{
	uint64_t state = as_pending(as_detached(seen->state)) | stop | TASK_MOVED;

	return update_pair(slot, stage_of(seen->state) == STAGE_RUNNING ? ON_REARM : ON_RESET, seen,
			   (struct snapshot){ state, deadline });
}

/* Asks for news of the task: @mark is TASK_WAITED, TASK_WATCHED, TASK_HOOKED or TASK_SLEPT_IN. */
static inline bool task_mark(struct slot *slot, uint64_t seen, uint64_t mark)
{
	return seen & mark || cas_word(slot, ON_MARK, seen, seen | mark);
}

/* The same, for a task that cannot end meanwhile. */
static inline void task_mark_held(struct slot *slot, uint64_t mark)
{
	while (!task_mark(slot, task_state(slot), mark))
		;
}

/* Settles the outcome. The caller has the task to itself from here on, and must finish it. */
static inline bool task_seize(struct slot *slot, struct snapshot *seen, struct outcome outcome)
{
	struct snapshot next = { with_stage(as_detached(seen->state), STAGE_ENDING),
				 outcome_pack(outcome) };

	return update_pair(slot, ON_SEIZE, seen, next);
}

/* Whether a task that ends in this state leaves its slot fit for another at once. */
static inline bool task_leaves_slot_free(uint64_t state)
{
	return !(state & (TASK_LINKS | TASK_KEEP)) && generation_of(state) != GENERATION_MAX;
}

/* The task has ended, and is gone. With @cache, its slot must be left free. */
static inline bool task_finish(struct slot *slot, uint64_t *seen, bool cache)
{
	uint64_t state = as_detached(*seen) & ~TASK_WAITED;

	ASSERT(!(*seen & TASK_KEEP) && (!cache || task_leaves_slot_free(*seen)));
	return update_word(slot, ON_FINISH, seen,
			   with_stage(state, cache ? STAGE_CACHED : STAGE_GONE));
}

/* The task has ended, and is kept. */
static inline bool task_finish_kept(struct slot *slot, uint64_t *seen, struct outcome outcome)
{
	struct snapshot from = { *seen, atomic_load(&slot->deadline) };
	struct snapshot next = { with_stage(*seen & ~TASK_WAITED, STAGE_ENDED),
				 outcome_pack(outcome) };

	if (!cas_pair(slot, ON_FINISH, from, next))
		return false;
	*seen = next.state;
	return true;
}

/* Takes TASK_KEEP off that task, or fails if it has none. One that had ended is then gone. */
static inline bool task_release(struct slot *slot, chime_id id, uint64_t *state)
{
	uint64_t next;

	do {
		*state = task_state(slot);
		if (!state_holds(*state, id) || !(*state & TASK_KEEP))
			return false;
		next = *state & ~TASK_KEEP;
	} while (!update_word(slot, ON_RELEASE, state,
			      stage_of(next) == STAGE_ENDED ? with_stage(next, STAGE_GONE) : next));
	return true;
}

/* For whoever has taken the slot off the lists that @links stand for. */
static inline bool task_unlink(struct slot *slot, uint64_t *seen, uint64_t links)
{
	ASSERT(links == TASK_DEFERRED || trylock_holds_any());
	if (!state_is_free(*seen & ~links))
		return update_word(slot, ON_UNLINK, seen, *seen & ~links);
	/* No task and no other link, so no other writer. */
	*seen &= ~links;
	atomic_store_explicit(&slot->state, *seen, memory_order_release);
	return true;
}
