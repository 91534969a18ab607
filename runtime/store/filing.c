/* SPDX-License-Identifier: MIT */
#include "store/filing.h"

#include <sched.h>

#include "store/sweep.h"

/* An inbox this long means that the holder has lost its CPU. */
#define LENGTH_OF_A_STALL (64 * INBOX_LIMIT)

/* Producers that keep asking beyond this are still pushing, and will drain the inbox themselves. */
#define DRAINS_FOR_OTHERS 2

/* How many slots ahead a drain fetches heap entries. */
#define SCOUT_LEAD 6

static uint64_t state_when_filed(struct slot *slot, struct view view, int64_t *due)
{
	uint64_t state = view.state & ~(SLOT_IN_INBOX | SLOT_STALE | SLOT_LINKED);

	if (stage_of(state) == STAGE_ORPHAN)
		return with_stage(state, STAGE_FREE);
	if (stage_of(state) != STAGE_PENDING)
		return state;
	*due = slot_due(slot, view);
	return with_stamp(state | SLOT_LINKED, *due);
}

/* The ticket is read after the state has changed, so a reset that changes it later marks it. */
static struct entry entry_for(struct slot *slot, uint64_t state, int64_t due)
{
	return entry_make(due, slot_ticket(slot, state), slot_number(slot));
}

static void move_entry(struct shard *shard, uint32_t place, struct entry entry)
{
	if (entry.key > heap_at(&shard->heap, place)->key)
		sweep_allow_postponing(shard);
	heap_replace(&shard->heap, place, entry);
}

/*
 * Once the slot is unlinked it may be freed, and its chunk emptied, so its links are read first. A
 * task that ran in a streak and then reset itself moves from the queue to the heap.
 */
static void file(struct shard *shard, struct directory *directory, struct slot *slot,
		 struct haul *freed)
{
	struct view view = slot_read(slot);
	bool was_linked = view.state & SLOT_LINKED;
	uint32_t place = was_linked ? slot_field(slot, place) : 0;
	bool in_queue = place_is_in_queue(place), in_heap = was_linked && !in_queue;
	uint32_t behind = in_queue ? slot_field(slot, behind) : 0;
	int64_t due = 0;
	uint64_t state;

	/* Dropped before it had even arrived. An orphan's state has no other writer. */
	if (unlikely(place == PLACE_ARRIVING)) {
		slot_change_word(slot, view.state,
				 with_stage(view.state & ~SLOT_IN_INBOX, STAGE_SPENT));
		return;
	}
	while (!slot_change_state(slot, view, state = state_when_filed(slot, view, &due)))
		view = slot_read(slot);

	if (in_queue)
		queue_remove(&shard->queue, directory, slot_number(slot), place, behind);
	else if (in_heap)
		place = heap_find(&shard->heap, slot_number(slot), place);
	if (state & SLOT_LINKED && in_heap)
		move_entry(shard, place, entry_for(slot, state, due));
	else if (state & SLOT_LINKED)
		heap_push(&shard->heap, entry_for(slot, state, due));
	else if (in_heap)
		heap_remove(&shard->heap, place);

	if (stage_of(view.state) == STAGE_ORPHAN)
		stock_give_soon(&shard->stock, freed, slot, state);
}

/* Pairs with shard_earliest() and inbox_note_timer(): the bound is always in one of the words. */
static void fold_inbox_min(struct shard *shard)
{
	int64_t seen = atomic_load(&shard->inbox_min);

	while (seen != CHIME_FOREVER) {
		lower_to(&shard->heap_min, seen);
		racy_point();
		if (atomic_compare_exchange_weak(&shard->inbox_min, &seen, CHIME_FOREVER))
			break;
	}
}

/* Returns the oldest slot's number, with the links now leading to the newer ones. */
static uint32_t reverse(struct directory *directory, uint32_t number)
{
	uint32_t newer = SLOT_NONE;

	while (number != SLOT_NONE) {
		struct chunk *chunk = directory_chunk(directory, number);
		uint32_t offset = number % CHUNK_SLOTS, older = chunk->next[offset];

		__builtin_prefetch(&chunk->slots[offset], 1);
		__builtin_prefetch(&chunk->place[offset], 1);
		chunk->next[offset] = newer;
		newer = number;
		number = older;
	}
	return newer;
}

void filing_take_arrivals(struct shard *shard)
{
	uint32_t newest = stack_take(&shard->arrivals);

	if (newest != SLOT_NONE)
		queue_append_all(&shard->queue, shard->index, newest);
}

/* Starts to fetch a slot's heap entry, and returns the next slot's number. */
static uint32_t scout(struct shard *shard, struct directory *directory, uint32_t number)
{
	struct slot *slot;

	if (number == SLOT_NONE)
		return number;
	slot = directory_slot(directory, number);
	if (atomic_load(&slot->state) & SLOT_LINKED)
		heap_prefetch(&shard->heap, slot_field(slot, place));
	return slot_field(slot, next);
}

static void file_all(struct shard *shard, struct directory *directory, uint32_t number)
{
	struct haul freed = { 0 };
	uint32_t ahead = number;

	for (int i = 0; i < SCOUT_LEAD; i++)
		ahead = scout(shard, directory, ahead);
	while (number != SLOT_NONE) {
		struct slot *slot = directory_slot(directory, number);

		/* First, as the link belongs to the next pusher once the slot is filed. */
		number = slot_field(slot, next);
		ahead = scout(shard, directory, ahead);
		file(shard, directory, slot, &freed);
	}
	stock_give_all(&shard->stock, &freed);
}

void filing_drain(struct shard *shard)
{
	struct directory *directory;
	uint32_t newest;

	fold_inbox_min(shard);
	racy_point();
	newest = stack_take(&shard->inbox);
	/* Second, so that the queued tasks that were cancelled have arrived. */
	filing_take_arrivals(shard);
	if (newest == SLOT_NONE)
		return;
	rcu_enter();
	heap_finish(&shard->heap);
	directory = index_directory(shard->index);
	file_all(shard, directory, reverse(directory, newest));
	rcu_leave(shard->index);
}

/* A slot that is in the inbox, or on its way there, will be linked again from there. */
void filing_correct(struct shard *shard, struct slot *slot, uint32_t place)
{
	for (;;) {
		struct view view = slot_read(slot);
		int64_t due = 0;

		if (entry_is_exact(view.state))
			return;
		if (!entry_is_exact(view.state & ~SLOT_STALE)) {
			if (!slot_change_state(slot, view, view.state & ~SLOT_LINKED))
				continue;
			if (place == HEAP_TOP)
				heap_pop(&shard->heap);
			else
				heap_remove(&shard->heap, place);
			return;
		}
		if (slot_change_state(slot, view, state_when_filed(slot, view, &due))) {
			struct entry entry = entry_for(slot, view.state, due);

			if (place == HEAP_TOP)
				heap_replace_top(&shard->heap, entry);
			else
				heap_replace(&shard->heap, place, entry);
			return;
		}
	}
}

/* Release is enough: the token's release follows, and pairs with those who read these. */
static void publish_time(_Atomic int64_t *word, int64_t time)
{
	atomic_store_explicit(word, time, memory_order_release);
}

static enum duty publish(struct shard *shard)
{
	int64_t first = heap_first(&shard->heap), sweep_at = sweep_plan(shard);
	/* A slow pusher may never announce the key that was filed, yet lazy moves rely on it. */
	bool is_news = first < atomic_load_explicit(&shard->heap_min, memory_order_relaxed) ||
		       sweep_at < atomic_load_explicit(&shard->sweep_at, memory_order_relaxed);

	publish_time(&shard->heap_min, first);
	publish_time(&shard->heap_second, heap_second(&shard->heap));
	publish_time(&shard->sweep_at, sweep_at);
	return is_news ? DUTY_OFFER : DUTY_NONE;
}

enum duty filing_release(struct shard *shard)
{
	enum duty duty = DUTY_NONE;

	for (int drains = 0;; drains++) {
		uint32_t marks;

		if (publish(shard))
			duty = DUTY_OFFER;
		marks = token_release(&shard->token);
		if (unlikely(marks & TOKEN_MISSED))
			duty = DUTY_OFFER;
		if (likely(!(marks & TOKEN_UNTIDY)) || drains == DRAINS_FOR_OTHERS ||
		    !token_take_or_mark(&shard->token, 0, TOKEN_UNTIDY))
			return duty;
		filing_drain(shard);
	}
}

enum duty filing_tidy(struct shard *shard)
{
	if (token_take_or_mark(&shard->token, 0, TOKEN_UNTIDY)) {
		filing_drain(shard);
		return filing_release(shard);
	}
	/* Nothing waits on this; it only keeps the inbox, and so memory, from growing meanwhile. */
	if (inbox_length(shard) >= LENGTH_OF_A_STALL)
		sched_yield();
	return DUTY_NONE;
}
