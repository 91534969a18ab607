/* SPDX-License-Identifier: MIT */
#include "store/claim.h"

/* The most entries that are corrected in one hold of the token. */
#define CORRECTIONS 1024

static bool is_too_new(struct shard *shard, uint64_t cutoff, uint64_t ticket)
{
	return tickets_between(cutoff, ticket) < tally_ticket(&shard->tally) - cutoff;
}

static bool take(struct slot *slot, struct view view, struct claim *claim)
{
	claim->slot = slot;
	claim->state = with_stage(view.state & ~SLOT_LINKED, STAGE_RUNNING);
	/* A change to the deadline also marks the state, and only the holder clears that. */
	return slot_change_word(slot, view.state, claim->state);
}

/* ---- The queue ---- */

static void recheck_queued(struct shard *shard)
{
	filing_take_arrivals(shard);
	if (shard->queue.head != SLOT_NONE)
		return;
	/* Pairs with arrival_push(). */
	atomic_store(&shard->has_queued, false);
	racy_point();
	filing_take_arrivals(shard);
	if (shard->queue.head != SLOT_NONE)
		atomic_store(&shard->has_queued, true);
}

/* Unlinks the tasks at the head that are no longer pending. Returns the first that is, or NULL. */
static struct slot *clear_head(struct shard *shard, struct view *view)
{
	struct haul spent = { .keeps_memory = true };
	struct slot *found = NULL;

	while (!found && shard->queue.head != SLOT_NONE) {
		struct slot *slot = index_slot(shard->index, shard->queue.head);
		uint32_t behind = slot_field(slot, behind);

		*view = slot_read(slot);
		if (state_is_queued(view->state)) {
			found = slot;
		} else if (stage_of(view->state) == STAGE_SPENT) {
			queue_remove_head(&shard->queue, behind);
			stock_give_soon(&shard->stock, &spent, slot, view->state);
		} else if (slot_change_state(slot, *view, view->state & ~SLOT_LINKED)) {
			queue_remove_head(&shard->queue, behind);
		}
	}
	stock_give_all(&shard->stock, &spent);
	return found;
}

/* The oldest queued task that is pending. */
static struct slot *pending_head(struct shard *shard, struct view *view)
{
	struct slot *slot;

	while (!(slot = clear_head(shard, view))) {
		recheck_queued(shard);
		if (shard->queue.head == SLOT_NONE)
			break;
	}
	return slot;
}

bool claim_queued(struct shard *shard, struct claim *claim)
{
	uint64_t cutoff = atomic_load(&shard->cutoff);
	struct slot *slot;
	struct view view;

	do {
		slot = pending_head(shard, &view);
		if (!slot)
			return false;
		if (unlikely(claim->before_cutoff) &&
		    is_too_new(shard, cutoff, slot_ticket(slot, view.state))) {
			atomic_store(&shard->spent_cutoff, cutoff);
			return false;
		}
	} while (!take(slot, view, claim));
	queue_remove_head(&shard->queue, slot_field(slot, behind));
	/* So that has_queued calls no worker for tasks that are not there. */
	pending_head(shard, &view);
	return true;
}

/* In two passes, so that the slots' cache misses overlap. */
uint32_t claim_list_queued(struct shard *shard, struct noted *tasks, uint32_t most)
{
	uint32_t count = 0, number = shard->queue.head;

	for (; count < most && number != shard->queue.tail; count++) {
		struct chunk *chunk = index_chunk(shard->index, number >> CHUNK_BITS);

		tasks[count].slot = &chunk->slots[number % CHUNK_SLOTS];
		tasks[count].id = number;
		__builtin_prefetch(tasks[count].slot, 1);
		number = chunk->behind[number % CHUNK_SLOTS];
	}
	for (uint32_t i = 0; i < count; i++) {
		tasks[i].state = atomic_load(&tasks[i].slot->state);
		if (!state_is_queued(tasks[i].state))
			return i;
		tasks[i].id = id_from(tasks[i].state, (uint32_t)tasks[i].id);
	}
	return count;
}

struct slot *claim_peek_queued(struct shard *shard, uint32_t skip)
{
	struct slot *found;
	struct view view;

	filing_take_arrivals(shard);
	found = pending_head(shard, &view);
	for (struct slot *slot = found; slot && skip && slot_field(slot, behind) != SLOT_NONE;) {
		slot = index_slot(shard->index, slot_field(slot, behind));
		if (state_is_queued(atomic_load(&slot->state))) {
			found = slot;
			skip--;
		}
	}
	return found;
}

/* ---- The heap, in an RCU read section ---- */

static struct slot *top_slot(struct shard *shard)
{
	return directory_slot(index_directory(shard->index),
			      entry_number(heap_at(&shard->heap, HEAP_TOP)));
}

/* The top, once its entry is exact. NULL if the heap is empty or the budget is spent. */
static struct slot *exact_top(struct shard *shard, struct view *view, int *budget)
{
	for (; shard->heap.size && *budget > 0; --*budget) {
		struct slot *slot = top_slot(shard);

		*view = slot_read_unlatched(slot);
		if (likely(entry_is_exact(view->state)))
			return slot;
		filing_correct(shard, slot, HEAP_TOP);
	}
	return NULL;
}

/* To all others it looks as if it were on its way to the inbox, which it is, slowly. */
static void set_aside(struct shard *shard, struct slot *slot, struct view view)
{
	uint32_t seen = atomic_load(&shard->aside);

	if (!slot_change_state(slot, view, (view.state & ~SLOT_LINKED) | SLOT_IN_INBOX))
		return;
	heap_pop(&shard->heap);
	do
		slot_field(slot, next) = seen;
	while (!atomic_compare_exchange_weak(&shard->aside, &seen, slot_number(slot)));
}

static bool has_older_queued(struct shard *shard, uint64_t ticket)
{
	struct slot *head;
	struct view view;

	if (!atomic_load(&shard->has_queued))
		return false;
	head = pending_head(shard, &view);
	return head && ticket_is_before(slot_ticket(head, view.state), ticket);
}

static bool claim_top(struct shard *shard, int64_t limit, struct claim *claim)
{
	int budget = CORRECTIONS;
	struct slot *slot;
	struct view view;

	for (; (slot = exact_top(shard, &view, &budget)); budget--) {
		struct entry top = *heap_at(&shard->heap, HEAP_TOP);

		claim->due = (int64_t)top.key;
		if (claim->due > limit)
			return false;
		if (unlikely(claim->before_cutoff) &&
		    is_too_new(shard, atomic_load(&shard->cutoff), entry_ticket(&top))) {
			set_aside(shard, slot, view);
			continue;
		}
		if (unlikely(view.state & SLOT_AT_ONCE) &&
		    has_older_queued(shard, entry_ticket(&top)))
			return claim_queued(shard, claim);
		if (take(slot, view, claim)) {
			heap_pop(&shard->heap);
			return true;
		}
	}
	return false;
}

bool claim_timer(struct shard *shard, int64_t limit, struct claim *claim)
{
	bool claimed;

	if (atomic_load(&shard->inbox_min) <= limit)
		filing_drain(shard);
	rcu_enter();
	claimed = claim_top(shard, limit, claim);
	rcu_leave(shard->index);
	return claimed;
}

static struct slot *settle(struct shard *shard, int budget)
{
	struct slot *top;
	struct view view;

	filing_drain(shard);
	rcu_enter();
	top = exact_top(shard, &view, &budget);
	rcu_leave(shard->index);
	return top;
}

struct slot *claim_peek_timer(struct shard *shard)
{
	return settle(shard, INT_MAX);
}

void claim_settle(struct shard *shard)
{
	settle(shard, CORRECTIONS);
}

/* It corrects no entry: a stale one must come due, for claim_timer() to correct a whole run. */
void claim_warm_up(struct shard *shard, int64_t limit)
{
	if (atomic_load(&shard->inbox_min) <= limit)
		filing_drain(shard);
	if (!shard->heap.size)
		return;
	rcu_enter();
	__builtin_prefetch(top_slot(shard), 1);
	__builtin_prefetch(&chunk_of(top_slot(shard))->shard);
	heap_prefetch_pop(&shard->heap);
	rcu_leave(shard->index);
}

/* ---- For chime_run() ---- */

void claim_move_cutoff(struct shard *shard)
{
	raise_to(&shard->cutoff, tally_ticket(&shard->tally));
}

void claim_restore_aside(struct shard *shard)
{
	uint32_t number = atomic_load(&shard->aside);

	if (number != SLOT_NONE)
		number = atomic_exchange(&shard->aside, SLOT_NONE);
	while (number != SLOT_NONE) {
		struct slot *slot = index_slot(shard->index, number);

		number = slot_field(slot, next);
		inbox_push(shard, slot);
		inbox_note_pushed_timer(shard, slot);
	}
}
