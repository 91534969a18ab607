/* SPDX-License-Identifier: MIT */
#include "tasks/admission.h"

#include <errno.h>

#include "tasks/suspend.h"

/* ---- Taking a place ---- */

/* The records are read one by one, so a refusal stands only once two sums in a row agree on it. */
static bool take_place(struct chime_pool *pool, int64_t workers, int64_t capacity, bool may_start)
{
	struct admission *admission = &pool->admission;
	uint64_t refused_at = UINT64_MAX;

	for (;;) {
		uint64_t taken = atomic_load(&admission->taken);
		struct backlog backlog = records_backlog(pool, workers, taken);

		raise_to(&admission->ceiling,
			 backlog.freed + (uint64_t)pool->config.queue_capacity);
		racy_point();
		if (backlog.places < capacity || (may_start && backlog.unserved < 0)) {
			if (atomic_compare_exchange_weak(&admission->taken, &taken, taken + 1))
				return true;
		} else if (refused_at == taken + backlog.freed) {
			return false;
		} else {
			refused_at = taken + backlog.freed;
		}
	}
}

/*
 * Starts workers up to @most until there is a place; another thread may get to each one first. Both
 * questions go by one reading of their number, or a worker that retired in between would be neither
 * free nor replaceable.
 */
static bool take_place_or_grow(struct chime_pool *pool, int64_t capacity, _Atomic uint32_t *most,
			       struct admission_request *request)
{
	for (;;) {
		int64_t workers = worker_set_reliable(&pool->workers);
		int started;

		racy_point();
		if (take_place(pool, workers, capacity, true))
			return true;
		if (workers >= atomic_load(most))
			return false;
		started = worker_set_start(&pool->workers, most, false);
		request->has_no_worker = started < 0 && !worker_set_size(&pool->workers);
		if (started < 0)
			return take_place(pool, worker_set_size(&pool->workers), capacity, true);
		request->started_worker |= started;
	}
}

/* Returns 1 with a place, zero without, or the error of a group that takes no more members. */
static int try_queue(struct chime_pool *pool, struct admission_request *request)
{
	struct worker_set *set = &pool->workers;
	int64_t capacity = pool->config.queue_capacity;
	int prospect = request->group ? member_prospect(pool, request->group, request->group_id)
				      : PROSPECT_STARTS;
	bool has_place;

	if (prospect < 0)
		return prospect;
	request->lacks_turn = prospect == PROSPECT_LACKS_TURN;
	if (prospect == PROSPECT_GATED)
		has_place = admission_force_place(pool); /* which it gives back at the gate */
	else if (request->lacks_turn)
		has_place = take_place(pool, worker_set_reliable(set), capacity, false);
	else if (pool->config.flags & CHIME_QUEUE_FIRST)
		has_place = take_place_or_grow(pool, 0, &set->floor, request) ||
			    take_place_or_grow(pool, capacity, &set->max, request);
	else
		has_place = take_place(pool, worker_set_reliable(set), capacity, true) ||
			    take_place_or_grow(pool, 0, &set->max, request) ||
			    take_place_or_grow(pool, capacity, &set->max, request);
	if (has_place)
		request->decision = DECISION_QUEUE;
	else if (wake_has_no_taker(pool))
		monitor_wake(pool, WATCH_STARVING);
	return has_place;
}

/* ---- CHIME_FULL_BLOCK. Callers wait in line, and the first looks for room for all. ---- */

enum {
	BLOCKED_WAITS,
	BLOCKED_LOOKS,
	BLOCKED_ANSWERED,
};

/* On its thread's stack. [lock]: the line's. */
struct blocked {
	struct blocked *prev, *next; /* [lock] */
	struct chime_pool *pool;
	struct admission_request *request; /* [lock] */
	int answer;			   /* [lock] as from try_queue() */
	_Atomic uint32_t state;		   /* [any] reads; [lock] writes. A futex. */
};

/* With the lock, which keeps that thread in the line. */
static void tell(struct blocked *blocked, uint32_t state)
{
	if (atomic_exchange(&blocked->state, state) == BLOCKED_WAITS)
		futex_wake(&blocked->state, 1);
}

/* With the lock, which it lets go meanwhile so that callers can time out. False if this one has. */
static bool ask_for(struct chime_pool *pool, struct blocked *blocked)
{
	struct admission *admission = &pool->admission;
	struct admission_request request = *blocked->request;
	int answer;

	admission->served = blocked;
	pthread_mutex_unlock(&admission->lock);
	answer = pool_mode(pool) & MODE_SHUT ? -ESHUTDOWN : try_queue(pool, &request);
	pthread_mutex_lock(&admission->lock);
	if (!admission->served) {
		if (answer > 0)
			admission_free_place(pool);
		return false;
	}
	*blocked->request = request;
	blocked->answer = !answer && request.has_no_worker ? -EAGAIN : answer;
	if (blocked->answer)
		tell(blocked, BLOCKED_ANSWERED);
	return true;
}

static bool is_refused(const struct admission_request *request)
{
	return request->group && member_refusal(request->group, request->group_id);
}

/*
 * Serves the line in order, until there is no room for a task that could start at once. One that
 * only lacks its turn is passed over. Further back it answers only those that a group refuses.
 */
static bool serve_line(void *arg)
{
	struct blocked *first = arg, *blocked = first;
	struct chime_pool *pool = first->pool;
	bool is_full = false;

	pthread_mutex_lock(&pool->admission.lock);
	for (; blocked && !first->answer; blocked = blocked->next) {
		if (blocked->answer || (is_full && !is_refused(blocked->request)))
			continue;
		/* A member that is let in may take the next one's turn. It signals when it has. */
		if (ask_for(pool, blocked))
			is_full |= blocked->answer ? blocked->answer > 0 && blocked->request->group
						   : !blocked->request->lacks_turn;
		else
			blocked = first;
	}
	pthread_mutex_unlock(&pool->admission.lock);
	return first->answer;
}

static void join_line(struct admission *admission, struct blocked *blocked)
{
	pthread_mutex_lock(&admission->lock);
	blocked->prev = atomic_load(&admission->last_blocked);
	if (blocked->prev)
		blocked->prev->next = blocked;
	else
		atomic_store(&blocked->state, BLOCKED_LOOKS);
	atomic_store(&admission->last_blocked, blocked);
	pthread_mutex_unlock(&admission->lock);
}

static void leave_line(struct admission *admission, struct blocked *blocked)
{
	pthread_mutex_lock(&admission->lock);
	if (admission->served == blocked)
		admission->served = NULL;
	if (blocked->next)
		blocked->next->prev = blocked->prev;
	else
		atomic_store(&admission->last_blocked, blocked->prev);
	if (blocked->prev)
		blocked->prev->next = blocked->next;
	else if (blocked->next && !blocked->next->answer)
		tell(blocked->next, BLOCKED_LOOKS);
	pthread_mutex_unlock(&admission->lock);
}

/* Returns as try_queue() does. */
static int wait_in_line(struct chime_pool *pool, struct admission_request *request)
{
	int64_t until = until_after(atomic_load(&pool->admission.block_timeout));
	struct blocked blocked = { .pool = pool, .request = request };

	blocking_begin(pool, "a full queue", 0);
	join_line(&pool->admission, &blocked);
	/* The first may lack only its turn, and must hear that someone is behind it. */
	pool_signal_room(pool);
	while (atomic_load(&blocked.state) == BLOCKED_WAITS && !until_passed(until))
		futex_wait(&blocked.state, BLOCKED_WAITS, until);
	if (atomic_load(&blocked.state) == BLOCKED_LOOKS)
		eventcount_wait(&pool->admission.room, serve_line, &blocked, until);
	leave_line(&pool->admission, &blocked);
	blocking_end();
	return blocked.answer;
}

/* The .decorate of a queued task has a place, and members in other places may wait for a turn. */
static bool holds_up_the_queue(uint64_t state)
{
	if (stage_of(state) == STAGE_PREPARING)
		return state & TASK_QUEUED;
	/* An inner group's .done takes the turn too, if an outer group is serial. */
	return stage_of(state) >= STAGE_RUNNING &&
	       (state & TASK_LIMITED || (state & TASK_GROUPED) == TASK_GROUPED);
}

/* False if this thread could be waiting for itself. */
static bool may_block(struct chime_pool *pool)
{
	if (is_worker_of(pool))
		return false;
	for (struct callback *callback = callback_innermost; callback; callback = callback->outer)
		if (callback->pool == pool && callback->slot &&
		    holds_up_the_queue(task_state(callback->slot)))
			return false;
	return true;
}

/* A blocked caller is not yet a task, and so does not count toward .max_tasks meanwhile. */
static int block(struct chime_pool *pool, struct admission_request *request)
{
	int answer;

	admission_free_task(pool);
	answer = may_block(pool) ? wait_in_line(pool, request) : 0;
	if (answer <= 0)
		return answer ? answer : -EAGAIN;
	if (admission_take_task(pool))
		return 0;
	admission_free_place(pool);
	return -EAGAIN;
}

/* ---- Deciding ---- */

static int decide(struct chime_pool *pool, bool queued, struct admission_request *request)
{
	static const enum decision when_full[] = { [CHIME_FULL_RUN_HERE] = DECISION_RUN_HERE,
						   [CHIME_FULL_DROP_NEW] = DECISION_DROP,
						   [CHIME_FULL_DROP_OLDEST] = DECISION_EVICT };
	uint32_t on_full = atomic_load(&pool->admission.on_full);
	int answer;

	if (!admission_take_task(pool))
		return -EAGAIN;
	if (!queued || !pool->is_bounded)
		return 0;
	request->decision = DECISION_NONE;
	if (on_full == CHIME_FULL_BLOCK && atomic_load(&pool->admission.last_blocked) &&
	    may_block(pool) &&
	    !(request->group &&
	      member_prospect(pool, request->group, request->group_id) == PROSPECT_GATED))
		return block(pool, request);
	answer = try_queue(pool, request);
	if (!answer && on_full == CHIME_FULL_BLOCK)
		return block(pool, request);
	if (!answer)
		request->decision = when_full[on_full];
	if (answer >= 0 && request->decision != DECISION_NONE)
		return 0;
	admission_free_task(pool);
	return answer ? answer : -EAGAIN;
}

int admission_decide(struct chime_pool *pool, bool queued, struct admission_request *request)
{
	/* First, so that a member which cannot join neither waits nor displaces a task. */
	int err = request->group ? member_refusal(request->group, request->group_id) : 0;

	if (!err)
		err = decide(pool, queued, request);
	return err == -EAGAIN && pool_mode(pool) & MODE_SHUT ? -ESHUTDOWN : err;
}

void admission_undo(struct chime_pool *pool, enum decision decision)
{
	if (decision == DECISION_QUEUE)
		admission_free_place(pool);
	admission_free_task(pool);
}

/* ---- CHIME_FULL_DROP_OLDEST. A bounded pool numbers its queued tasks as they arrive. ---- */

struct eviction {
	struct chime_pool *pool;
	struct admission_request *request;
	struct held_task *victim;
	uint32_t free_workers;
	int answer;	     /* as from try_queue() */
	struct slot *oldest; /* so far; or NULL */
	struct snapshot seen;
};

/* The first few are passed over if there are free workers, as those tasks are as good as theirs. */
static bool consider(struct shard *shard, void *arg)
{
	struct eviction *eviction = arg;
	struct snapshot seen = { 0 };
	struct slot *slot;

	trylock_wait(&shard->lock);
	slot = queue_peek(shard, eviction->free_workers);
	if (slot)
		seen = task_read(slot);
	wake_unlock(eviction->pool, shard);
	if (slot && (!eviction->oldest || seen.deadline < eviction->seen.deadline)) {
		eviction->oldest = slot;
		eviction->seen = seen;
	}
	return false;
}

/* The victim's place is not given back, so no other thread can take it first. */
static bool seize_oldest(struct eviction *eviction)
{
	struct held_task task = held_task(eviction->oldest, eviction->seen.state);
	const bool stops = task.state & TASK_SUSPENDED;

	if (!state_is_queued(task.state) ||
	    !(stops ? suspend_displace(eviction->pool, task.slot, eviction->seen)
		    : end_seize(eviction->pool, &task, eviction->seen.deadline,
				(struct outcome){ .end = CHIME_DROPPED }, false)))
		return false;
	if (!stops)
		*eviction->victim = task;
	eviction->request->decision = DECISION_QUEUE;
	return true;
}

static bool has_answer(struct eviction *eviction)
{
	struct chime_pool *pool = eviction->pool;

	while (!(eviction->answer = try_queue(pool, eviction->request))) {
		eviction->free_workers =
			(uint32_t)records_backlog(pool, worker_set_reliable(&pool->workers), 0)
				.free;
		eviction->oldest = NULL;
		scan_any(&pool->store, KIND_QUEUED, 0, consider, eviction);
		if (!eviction->oldest)
			return false;
		if (seize_oldest(eviction))
			break;
	}
	return true;
}

/* A task in .decorate, or one that lacks its turn, could be waiting for this very thread. */
static bool may_wait(struct chime_pool *pool)
{
	return !pool->config.decorate && !atomic_load(&pool->admission.has_limited);
}

static bool is_done_evicting(void *arg)
{
	struct eviction *eviction = arg;

	return has_answer(eviction) || !may_wait(eviction->pool);
}

int admission_evict(struct chime_pool *pool, struct admission_request *request,
		    struct held_task *victim)
{
	struct eviction eviction = { .pool = pool, .request = request, .victim = victim };

	if (!pool->config.queue_capacity)
		return -EAGAIN;
	/* Every queued task may be on its way in or out. Its thread signals on arrival. */
	if (!is_done_evicting(&eviction))
		eventcount_wait(&pool->admission.room, is_done_evicting, &eviction, CHIME_FOREVER);
	if (request->decision == DECISION_QUEUE)
		return 0;
	return eviction.answer ? eviction.answer : -EAGAIN;
}
