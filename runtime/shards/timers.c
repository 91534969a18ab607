/* SPDX-License-Identifier: MIT */
/* See timers.h. */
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

/* Returns whether @time is earlier than what it replaces. */
static bool publish_time(_Atomic int64_t *word, int64_t time)
{
	bool is_earlier = time < atomic_load_explicit(word, memory_order_relaxed);

	atomic_store_explicit(word, time, memory_order_release);
	return is_earlier;
}

void timers_publish(struct shard *shard)
{
	struct timers *timers = &shard->timers;
	int64_t near = timers->expired_count ? (int64_t)timers->expired[0].entry.key
					     : heap_first(&timers->heap);
	int64_t first = time_min(near, timers->far);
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

/*
 * A reset first makes a near timer far, and then lowers its bounds. If that thread stalls between
 * the two, the stale entry is all that leads a runner to the timer. So the bounds are lowered here
 * too, before the loss of the entry is published.
 */
static void cover_if_far(struct shard *shard, struct slot *slot, struct snapshot seen)
{
	int64_t due;

	if (!state_is_far(seen.state))
		return;
	due = time_max(task_due(slot, seen), 0);
	bounds_lower(slot, due);
	shard->timers.far = time_min(shard->timers.far, due);
}

void timers_remove_stale(struct shard *shard, struct slot *slot)
{
	if (!heap_contains(&shard->timers.heap, slot))
		return;
	heap_remove(&shard->timers.heap, slot);
	cover_if_far(shard, slot, task_read(slot));
}

static void put_back(struct shard *shard, const struct expired *expired)
{
	struct slot *slot = expired->entry.slot;
	struct snapshot seen;

	do {
		seen = task_read(slot);
		if (generation_of(seen.state) != expired->generation ||
		    stage_of(seen.state) != STAGE_PENDING)
			return;
	} while (seen.state & TASK_IN_HEAP && !task_mark(slot, seen.state, TASK_MOVED));
	if (seen.state & TASK_IN_HEAP)
		heap_push(&shard->timers.heap, expired->entry);
	else
		cover_if_far(shard, slot, seen);
}

/* Comes before any use of the heap's top, and any refill. */
static void catch_up(struct shard *shard)
{
	for (uint32_t i = 0; i < shard->timers.expired_count; i++)
		put_back(shard, &shard->timers.expired[i]);
	shard->timers.expired_count = 0;
	inbox_drain_if_any(shard);
}

static bool is_same_entry(const struct heap_entry *a, const struct heap_entry *b)
{
	return a->slot == b->slot && a->key == b->key && a->order == b->order;
}

/*
 * Whether the top of the heap is due by @due_by and is the shard's earliest timer. It takes one
 * step of a refill if a far timer may come first.
 *
 * A steady stream of timers with the top's deadline keeps .far from ever passing it. But a top that
 * stays through a complete refill was armed before any timer that the refill missed, so it may go.
 */
static bool top_is_due(struct shard *shard, int64_t due_by, int64_t now)
{
	struct timers *timers = &shard->timers;
	struct heap *heap = &timers->heap;
	struct heap_entry before = { 0 };

	timers_note_incoming(shard);
	if (likely(heap_first(heap) < timers->far))
		return heap_first(heap) <= due_by;
	if (timers->far > due_by)
		return false;
	if (heap->size)
		before = *heap_top(heap);
	refill_step(shard, now);
	return heap_first(heap) <= due_by &&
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

/* Fails if the top is stale, too new for a chime_run() call, or must let a queued task go first. */
static bool claim_top(struct shard *shard, struct claim *claim)
{
	struct heap *heap = &shard->timers.heap;
	uint64_t sequence = heap_entry_sequence(heap_top(heap));

	claim->slot = heap_top(heap)->slot;
	claim->due = heap_first(heap);
	claim->state = task_state(claim->slot);
	if (unlikely(!(claim->state & TASK_IN_HEAP))) {
		timers_remove_stale(shard, claim->slot);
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
	catch_up(shard);
	return top_is_due(shard, claim->due_by, claim->now) && claim_top(shard, claim);
}

/* Not a timer with TASK_MOVED: a reset and a promotion could bring back the noted state. */
uint32_t timers_note(struct shard *shard, const struct claim *claim, struct noted_task *tasks,
		     uint32_t most)
{
	const uint64_t unfit =
		TASK_MOVED | TASK_GROUP | TASK_LIMITED | (claim->keeps_order ? TASK_AT_ONCE : 0);
	struct timers *timers = &shard->timers;
	const int64_t due_by = time_min(claim->due_by, timers->far - 1);
	struct heap *heap = &timers->heap;
	uint32_t count;

	for (count = 0; count < most && count < EXPIRED_MAX && heap_first(heap) <= due_by;
	     count++) {
		struct heap_entry top = *heap_top(heap);
		uint64_t state = task_state(top.slot);

		if ((state & (unfit | TASK_IN_HEAP)) != TASK_IN_HEAP)
			break;
		timers->expired[count] = (struct expired){ top, generation_of(state) };
		tasks[count] = (struct noted_task){ top.slot, state, (int64_t)top.key };
		heap_pop(heap);
	}
	return timers->expired_count = count;
}

struct slot *timers_peek(struct shard *shard, int64_t due_by)
{
	struct timers *timers = &shard->timers;
	struct slot *slot = NULL;

	catch_up(shard);
	do {
		if (!top_is_due(shard, due_by, due_by))
			continue;
		slot = heap_top(&timers->heap)->slot;
		if (!(task_state(slot) & TASK_IN_HEAP)) {
			timers_remove_stale(shard, slot);
			slot = NULL;
		}
	} while (!slot && time_min(timers->far, heap_first(&timers->heap)) <= due_by);
	timers_publish(shard);
	return slot;
}

void timers_refill(struct shard *shard, int64_t now)
{
	uint32_t cost = 0;

	catch_up(shard);
	do
		cost += STEP_OVERHEAD + refill_step(shard, now);
	while (cost < CHIME_PASS_NODES && time_has_come(refill_wanted_at(shard), now));
	timers_publish(shard);
}
