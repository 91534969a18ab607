/* SPDX-License-Identifier: MIT */
#include "shards/queue.h"

#include "shards/timers.h"

/* How many slots ahead a splice fetches links. */
#define SPLICE_LEAD 48

static uint32_t prev_of(struct slot *slot)
{
	return atomic_load_explicit(&slot_field(slot, queue_prev), memory_order_relaxed);
}

static void set_head(struct queue *queue, uint32_t head)
{
	atomic_store_explicit(&queue->head, head, memory_order_relaxed);
}

void queue_take_arrivals(struct shard *shard)
{
	uint32_t newest = stack_take(&shard->arrivals), newer = SLOT_NONE;
	struct queue *queue = &shard->queue;

	if (newest == SLOT_NONE)
		return;
	racy_point();
	for (uint32_t number = newest, older; number != SLOT_NONE; number = older) {
		struct slot *slot = index_slot(shard->index, number);
		uint32_t ahead = (number - SPLICE_LEAD) % CHUNK_SLOTS;

		/* Slots are mostly handed out in order, so the older ones lie below. */
		__builtin_prefetch(&chunk_of(slot)->queue_prev[ahead], 1);
		__builtin_prefetch(&chunk_of(slot)->queue_next[ahead], 1);
		older = prev_of(slot) & ~QUEUE_ARRIVING;
		queue_set_prev(slot, older == SLOT_NONE ? queue->tail : older);
		slot_field(slot, queue_next) = newer;
		newer = number;
	}
	if (queue->tail == SLOT_NONE)
		set_head(queue, newer);
	else
		slot_field(index_slot(shard->index, queue->tail), queue_next) = newer;
	queue->tail = newest;
}

/* What comes before the head is never read, so this touches no other slot. */
static void remove_head(struct queue *queue, uint32_t next)
{
	set_head(queue, next);
	if (next == SLOT_NONE)
		queue->tail = SLOT_NONE;
}

/* Returns false if the task has yet to arrive. The caller clears TASK_IN_QUEUE. */
static bool queue_remove(struct shard *shard, struct slot *slot)
{
	struct queue *queue = &shard->queue;
	uint32_t prev = prev_of(slot), next = slot_field(slot, queue_next);

	if (prev & QUEUE_ARRIVING)
		return false;
	if (slot_number(slot) == queue_head(shard)) {
		remove_head(queue, next);
		return true;
	}
	slot_field(index_slot(shard->index, prev), queue_next) = next;
	if (next == SLOT_NONE)
		queue->tail = prev;
	else
		queue_set_prev(index_slot(shard->index, next), prev);
	return true;
}

/* Returns whether the queue is still empty. It clears .has_queued only after a second splice. */
static bool recheck_if_empty(struct shard *shard)
{
	uint32_t maybe = QUEUED_MAYBE;

	queue_take_arrivals(shard);
	if (queue_head(shard) != SLOT_NONE)
		return false;
	if (atomic_load(&shard->has_queued) == QUEUED_NO)
		return true;
	racy_point();
	/* Pairs with queue_push(). */
	atomic_store(&shard->has_queued, QUEUED_MAYBE);
	racy_point();
	queue_take_arrivals(shard);
	racy_point();
	atomic_compare_exchange_strong(&shard->has_queued, &maybe,
				       queue_head(shard) == SLOT_NONE ? QUEUED_NO : QUEUED_YES);
	return queue_head(shard) == SLOT_NONE;
}

/* Unlinks the tasks at the head that are no longer pending. Returns the first that is, or NULL. */
static struct slot *pending_head(struct shard *shard, uint64_t *state)
{
	struct slot_mask freed = { .keeps_memory = true };
	struct slot *found = NULL;

	while (!found && (queue_head(shard) != SLOT_NONE || !recheck_if_empty(shard))) {
		struct slot *slot = index_slot(shard->index, queue_head(shard));
		/* First, as the slot may be freed once it is unlinked. */
		uint32_t next = slot_field(slot, queue_next);

		*state = task_state(slot);
		if (state_is_queued(*state)) {
			found = slot;
		} else if (task_unlink(slot, state, TASK_IN_QUEUE)) {
			remove_head(&shard->queue, next);
			if (state_is_free(*state))
				slab_free_soon(&freed, slot, *state);
		}
	}
	slab_free_mask(&freed);
	return found;
}

/* Returns its number of arrival. */
static int64_t publish_head(struct shard *shard, struct slot *head)
{
	int64_t arrival = task_read(head).deadline;

	/* A head that has just been cancelled holds its outcome there. */
	if (!state_is_queued(task_state(head)))
		return 0;
	atomic_store_explicit(&shard->oldest, arrival, memory_order_release);
	return arrival;
}

bool queue_claim(struct shard *shard, struct claim *claim)
{
	struct slot *next;
	uint32_t second;
	uint64_t state;

	ASSERT(shard_is_locked(shard));
	inbox_drain_if_any(shard);
	do {
		claim->slot = pending_head(shard, &claim->state);
		if (!claim->slot || publish_head(shard, claim->slot) > claim->due_by)
			return false;
		/* First, as a member that is left waiting may be cancelled and freed at once. */
		second = slot_field(claim->slot, queue_next);
	} while (!task_claim(claim->slot, &claim->state, TASK_IN_QUEUE));
	remove_head(&shard->queue, second);
	count_alone(&shard->counts.claimed[KIND_QUEUED], !(claim->state & TASK_LIMITED));
	/* So that .has_queued wakes no worker for tasks that are not there. */
	next = pending_head(shard, &state);
	if (next)
		publish_head(shard, next);
	return true;
}

struct slot *queue_peek(struct shard *shard, uint32_t skip)
{
	struct slot *found;
	uint64_t state;

	ASSERT(shard_is_locked(shard));
	if (skip)
		queue_take_arrivals(shard);
	found = pending_head(shard, &state);
	/* A member that has waited for its turn can be older than the last head that was seen. */
	if (found && !skip)
		publish_head(shard, found);
	for (struct slot *slot = found;
	     slot && skip && slot_field(slot, queue_next) != SLOT_NONE;) {
		slot = index_slot(shard->index, slot_field(slot, queue_next));
		if (state_is_queued(task_state(slot))) {
			found = slot;
			skip--;
		}
	}
	return found;
}

/* In two passes, so that the slots' cache misses overlap. */
uint32_t queue_note(struct shard *shard, struct noted_task *tasks, uint32_t most, int64_t due_by)
{
	uint32_t count = 0;

	ASSERT(shard_is_locked(shard));
	for (uint32_t number = queue_head(shard); count < most && number != shard->queue.tail;) {
		struct slot *slot = index_slot(shard->index, number);

		__builtin_prefetch(slot, 1);
		tasks[count++].slot = slot;
		number = slot_field(slot, queue_next);
	}
	for (uint32_t i = 0; i < count; i++) {
		struct snapshot seen = task_read(tasks[i].slot);

		tasks[i].state = seen.state;
		if (!state_is_queued(seen.state) || seen.deadline > due_by)
			return i;
	}
	return count;
}

bool queue_claim_lone(struct shard *shard, struct noted_task *task)
{
	uint64_t seen = atomic_load(&shard->arrivals);

	if (!queue_has_lone_arrival(shard, seen))
		return false;
	task->slot = index_slot(shard->index, stack_newest(seen));
	task->state = task_state(task->slot);
	if (!state_is_queued(task->state) || task->state & TASK_LIMITED ||
	    !atomic_compare_exchange_strong(&shard->arrivals, &seen, STACK_EMPTY))
		return false;
	/* A new flag must not send it to the back. */
	for (; state_is_queued(task->state) && !(task->state & TASK_LIMITED);
	     task->state = task_state(task->slot))
		if (likely(task_claim_lone(task->slot, &task->state)))
			return true;
	/* It has been cancelled or stolen, and only the lock's holder may unlink it. */
	queue_push(shard, task->slot);
	return false;
}

/* ---- The inbox ---- */

/* One that has yet to be spliced stays linked, until it reaches the head of the queue. */
static uint64_t leave_queue(struct shard *shard, struct slot *slot, uint64_t state)
{
	return state & TASK_IN_QUEUE && queue_remove(shard, slot) ? TASK_IN_QUEUE : 0;
}

/*
 * A timer that is in the heap again may be cancelled or reset meanwhile, and is not pushed a second
 * time. The swap then fails, and the next round removes that entry too.
 */
static void take_out(struct shard *shard, struct slot *slot, struct slot_mask *freed)
{
	uint64_t state = task_state(slot);
	uint64_t links = TASK_IN_INBOX | leave_queue(shard, slot, state);

	for (;; state = task_state(slot)) {
		if (!(state & (TASK_QUEUED | TASK_IN_HEAP | TASK_DEFERRED)))
			timers_remove_stale(shard, slot);
		if (task_unlink(slot, &state, links))
			break;
	}
	if (state_is_free(state))
		slab_free_soon(freed, slot, state);
}

void inbox_drain(struct shard *shard)
{
	uint32_t number = stack_take(&shard->inbox);
	struct slot_mask freed = { 0 };

	ASSERT(shard_is_locked(shard));
	/* Second, so that the queued tasks that were cancelled have arrived. */
	queue_take_arrivals(shard);
	if (number == SLOT_NONE)
		return;
	while (number != SLOT_NONE) {
		struct slot *slot = index_slot(shard->index, number);

		/* First, as the link belongs to the next pusher once the slot is taken out. */
		number = slot_field(slot, inbox_next);
		take_out(shard, slot, &freed);
	}
	slab_free_mask(&freed);
	timers_note_incoming(shard);
	timers_publish(shard);
}

bool inbox_try_drain(struct shard *shard)
{
	if (trylock_peek(&shard->lock) || !trylock_try(&shard->lock, 0))
		return false;
	inbox_drain(shard);
	return shard_unlock(shard);
}
