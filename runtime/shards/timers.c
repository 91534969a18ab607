/* SPDX-License-Identifier: MIT */
#include "shards/timers.h"

#include "shards/queue.h"
#include "shards/store.h"

/* What a step of a refill costs beside its leaves, in leaves. */
#define STEP_OVERHEAD 8

bool timers_request_refill(struct shard *shard, int64_t time)
{
	if (!lower_to(&shard->refill_at, time))
		return false;
	event_tree_lower(shard->events[KIND_TIMER], time);
	return true;
}

/* Returns whether that made it earlier. */
static bool publish_time(_Atomic int64_t *word, int64_t time)
{
	bool is_earlier = time < atomic_load_explicit(word, memory_order_relaxed);

	atomic_store_explicit(word, time, memory_order_release);
	return is_earlier;
}

void timers_publish(struct shard *shard)
{
	struct timers *timers = &shard->timers;
	int64_t near = heap_first(&timers->heap), first = time_min(near, timers->far);
	int64_t refill_at = refill_wanted_at(shard);
	bool is_earlier = publish_time(&shard->settled, first);

	ASSERT(shard_is_locked(shard));
	is_earlier |= publish_time(&shard->refill_at, refill_at);
	publish_time(&shard->second,
		     time_min(time_max(near, timers->far), heap_second(&timers->heap)));
	if (!is_earlier)
		return;
	/* Pairs with raise_node(): it sees the time that we stored, or we see its node cleared. */
	atomic_thread_fence(memory_order_seq_cst);
	event_tree_lower(shard->events[KIND_TIMER], time_min(first, refill_at));
}

/* The entry was all that covered a postponed timer whose resetter has yet to lower its bounds. */
void timers_remove_void(struct shard *shard, struct slot *slot)
{
	struct timers *timers = &shard->timers;
	struct snapshot seen;
	int64_t due;

	if (!heap_contains(&timers->heap, slot))
		return;
	heap_remove(&timers->heap, slot);
	seen = task_read(slot);
	if (!state_is_far(seen.state))
		return;
	due = time_max(task_due(slot, seen), 0);
	bounds_lower(slot, due);
	timers->far = time_min(timers->far, due);
}

static bool is_same_entry(const struct heap_entry *a, const struct heap_entry *b)
{
	return a->slot == b->slot && a->key == b->key && a->order == b->order;
}

/*
 * Whether no far timer comes before the top of the heap, after at most one refill. A top that stays
 * through a complete refill was armed before any timer that the refill missed, so it need not wait
 * for a stream of equal deadlines to end.
 */
static bool top_is_due(struct shard *shard, int64_t limit, int64_t now)
{
	struct timers *timers = &shard->timers;
	struct heap *heap = &timers->heap;
	struct heap_entry before = { 0 };

	timers_note_incoming(shard);
	if (likely(heap_first(heap) < timers->far))
		return heap_first(heap) <= limit;
	if (timers->far > limit)
		return false;
	if (heap->size)
		before = *heap_top(heap);
	refill_step(shard, now);
	return heap_first(heap) <= limit &&
	       (heap_first(heap) < timers->far ||
		(heap_first(heap) <= timers->scanned && is_same_entry(heap_top(heap), &before)));
}

static bool has_older_queued(struct shard *shard, uint64_t sequence)
{
	struct slot *head = atomic_load(&shard->has_queued) ? queue_peek(shard, 0) : NULL;

	return head && sequence_is_before(task_sequence(head, task_state(head)), sequence);
}

static void prefetch_top(struct heap *heap)
{
	__builtin_prefetch(heap_top(heap)->slot, 1);
	__builtin_prefetch(&chunk_of(heap_top(heap)->slot)->shard);
}

static bool claim_top(struct shard *shard, struct claim *claim)
{
	struct heap *heap = &shard->timers.heap;
	uint64_t sequence = heap_entry_sequence(heap_top(heap));

	claim->slot = heap_top(heap)->slot;
	claim->due = heap_first(heap);
	claim->state = task_state(claim->slot);
	if (unlikely(!(claim->state & TASK_IN_HEAP))) {
		timers_remove_void(shard, claim->slot);
		return false;
	}
	if (unlikely(claim->deferred) &&
	    shard_is_too_new(shard, atomic_load(&shard->cutoff), sequence)) {
		if (task_defer(claim->slot, claim->state)) {
			heap_pop(heap);
			deferred_push(claim->deferred, claim->slot);
		}
		return false;
	}
	claim->queue_first = unlikely(claim->state & TASK_AT_ONCE) && claim->keeps_order &&
			     has_older_queued(shard, sequence);
	if (claim->queue_first || unlikely(!task_claim(claim->slot, &claim->state, TASK_IN_HEAP)))
		return false;
	heap_pop(heap);
	if (heap->size)
		prefetch_top(heap);
	count_alone(&shard->counts.claimed[KIND_TIMER], !(claim->state & TASK_LIMITED));
	return true;
}

bool timers_claim(struct shard *shard, struct claim *claim)
{
	bool claimed;

	inbox_drain_if_any(shard);
	claimed = top_is_due(shard, claim->limit, claim->now) && claim_top(shard, claim);
	timers_publish(shard);
	return claimed;
}

struct slot *timers_peek(struct shard *shard, int64_t limit)
{
	struct timers *timers = &shard->timers;
	struct slot *slot = NULL;

	inbox_drain_if_any(shard);
	do {
		if (!top_is_due(shard, limit, limit))
			continue;
		slot = heap_top(&timers->heap)->slot;
		if (!(task_state(slot) & TASK_IN_HEAP)) {
			timers_remove_void(shard, slot);
			slot = NULL;
		}
	} while (!slot && time_min(timers->far, heap_first(&timers->heap)) <= limit);
	timers_publish(shard);
	return slot;
}

void timers_refill(struct shard *shard, int64_t now)
{
	uint32_t cost = 0;

	inbox_drain_if_any(shard);
	do
		cost += STEP_OVERHEAD + refill_step(shard, now);
	while (cost < CHIME_PASS_NODES && time_has_come(refill_wanted_at(shard), now));
	timers_publish(shard);
}

void timers_warm_up(struct shard *shard, int64_t deadline)
{
	struct heap *heap = &shard->timers.heap;

	if (top_is_due(shard, deadline, deadline)) {
		prefetch_top(heap);
		__builtin_prefetch(&shard->counts.claimed, 1);
		__builtin_prefetch(&shard->lateness, 1);
	}
	timers_publish(shard);
}

static void restore(struct slot *slot)
{
	struct shard *shard = shard_of(slot);
	struct snapshot seen;

	do
		seen.state = task_state(slot);
	while (!task_unlink(slot, &seen.state, TASK_DEFERRED));
	if (state_is_free(seen.state)) {
		slab_free(slot, seen.state);
		return;
	}
	/* After the swap, as a reset until then was hidden from the refills. */
	seen = task_read(slot);
	if (state_is_far(seen.state))
		timers_announce(shard, slot, task_due(slot, seen));
}

bool deferred_restore(struct deferred *deferred, struct index *index)
{
	uint64_t count = 0;

	for (uint32_t number = stack_take(&deferred->stack); number != SLOT_NONE; count++) {
		struct slot *slot = index_slot(index, number);

		number = slot_field(slot, heap_index);
		restore(slot);
	}
	if (count)
		atomic_fetch_add(&deferred->restored, count);
	return count;
}
